package settings

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Google wants 48 hours for maintenance in any 92 days, and counts only windows of at least this many hours.
// One such window a week gives 52, so the length is all that needs a check.
const leastMaintenanceHours = 4

// MaintenanceConfig is the section maintenance.
type MaintenanceConfig struct {
	Days  []string `key:"days" as:"name"`
	Start string   `key:"start" as:"name"`
	Hours int      `key:"hours" range:"1,24"`
}

// Maintenance is the weekly window in which GKE may upgrade the cluster. It is in UTC.
type Maintenance struct {
	Days          []time.Weekday
	Start, Length time.Duration // Start counts from midnight
}

func (c *MaintenanceConfig) setDefaults() {
	c.Days, c.Start, c.Hours = []string{"sat", "sun"}, "02:00", 8
}

func (r onGKE) resolveMaintenance() {
	given := r.config.Maintenance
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
	r.plan.Google.Maintenance = window
}
