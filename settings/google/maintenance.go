package google

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gke-gpu-platform/settings/internal/decode"
)

// Google wants 48 hours for maintenance in any 92 days, and counts only windows of at least this many hours.
// One such window a week gives 52, so the length is all that needs a check. Its API has also been seen to want them in any 32 days.
const leastMaintenanceHours, wantedMaintenanceHours, strictMaintenanceDays = 4, 48, 32

// MaintenanceConfig is the section maintenance.
type MaintenanceConfig struct {
	Days  []string `key:"days" as:"name"`
	Start string   `key:"start" as:"name"`
	Hours int      `key:"hours" range:"1,24"`

	Exclusions map[string]ExclusionConfig `key:"exclusions"`
}

// ExclusionConfig is an entry of maintenance.exclusions.
type ExclusionConfig struct {
	From  string `key:"from" as:"name"`
	Until string `key:"until" as:"name"`
	Scope string `key:"scope" as:"name"`
}

// Exclusion is a time in which GKE makes no upgrade of some kind, even within the window.
type Exclusion struct {
	Name, Scope string
	Start, End  time.Time
}

// Maintenance is the weekly window in which GKE may upgrade the cluster. It is in UTC.
type Maintenance struct {
	Days          []time.Weekday
	Start, Length time.Duration // Start counts from midnight
	Exclusions    []Exclusion
}

// SetDefaults gives each key its default.
func (c *MaintenanceConfig) SetDefaults() {
	c.Days, c.Start, c.Hours = []string{"sat", "sun"}, "02:00", 8
}

func resolveMaintenance(r *decode.Report, given MaintenanceConfig) *Maintenance {
	window := &Maintenance{Length: time.Duration(given.Hours) * time.Hour}
	if given.Hours < leastMaintenanceHours {
		r.Fail("maintenance.hours", "%d is too short: Google wants 48 hours in any 92 days, in windows of %d hours or more", given.Hours, leastMaintenanceHours)
	}

	start, err := time.Parse("15:04", strings.TrimSpace(strings.TrimSuffix(strings.TrimSuffix(given.Start, "utc"), "z")))
	if err != nil {
		r.Fail("maintenance.start", "%q is not a time of day in UTC; write it with 24 hours, as 02:00 or 22:30", given.Start)
	}
	window.Start = time.Duration(start.Hour())*time.Hour + time.Duration(start.Minute())*time.Minute

	if len(given.Days) == 0 {
		r.Fail("maintenance.days", "is an empty list, but Google wants a window every week; name a day, or remove the key")
	}
	week := []time.Weekday{time.Sunday, time.Monday, time.Tuesday, time.Wednesday, time.Thursday, time.Friday, time.Saturday}
	for i, name := range given.Days {
		day := slices.IndexFunc(week, func(day time.Weekday) bool {
			return len(name) >= 2 && strings.HasPrefix(strings.ToLower(day.String()), name)
		})
		if day < 0 {
			r.Fail(fmt.Sprintf("maintenance.days[%d]", i), "%q is not a day; name each one, as sat or saturday", name)
			continue
		}
		window.Days = append(window.Days, week[day])
	}
	slices.Sort(window.Days)
	window.Days = slices.Compact(window.Days)
	if hours := fewestDaysOpen(window.Days) * given.Hours; hours > 0 && hours < wantedMaintenanceHours && given.Hours >= leastMaintenanceHours {
		r.Warn("maintenance", "has only %d hours in some %d days. Google's documents allow that, but its API has been seen to want %d; add hours or a day if it refuses",
			hours, strictMaintenanceDays, wantedMaintenanceHours)
	}
	for _, name := range slices.Sorted(maps.Keys(given.Exclusions)) {
		window.Exclusions = append(window.Exclusions, resolveExclusion(r, name, given.Exclusions[name]))
	}
	return window
}

// fewestDaysOpen counts the days with a window, in the strictMaintenanceDays in a row that have the fewest.
func fewestDaysOpen(days []time.Weekday) int {
	fewest := strictMaintenanceDays
	for first := range 7 {
		open := 0
		for day := range strictMaintenanceDays {
			if slices.Contains(days, time.Weekday((first+day)%7)) {
				open++
			}
		}
		fewest = min(fewest, open)
	}
	return fewest
}

var exclusionScopes = []string{"no-upgrades", "no-minor-upgrades", "no-minor-or-node-upgrades"}

func resolveExclusion(r *decode.Report, name string, given ExclusionConfig) Exclusion {
	key := "maintenance.exclusions." + name
	day := func(field, text string) time.Time {
		date, err := time.Parse(time.DateOnly, text)
		if err != nil {
			r.Fail(key+"."+field, "%q is not a day in UTC; write it as 2027-11-26", text)
		}
		return date
	}
	from, until := day("from", given.From), day("until", given.Until)
	if !until.IsZero() && until.Before(from) {
		r.Fail(key+".until", "is before from")
	}
	scope := strings.ReplaceAll(cmp.Or(given.Scope, exclusionScopes[0]), "_", "-")
	if !slices.Contains(exclusionScopes, scope) {
		r.Fail(key+".scope", "%q is not one of %s", given.Scope, strings.Join(exclusionScopes, ", "))
	}
	return Exclusion{name, strings.ToUpper(strings.ReplaceAll(scope, "-", "_")), from, until.AddDate(0, 0, 1)}
}
