// Package check has the checks of names, addresses and images that several subjects share.
package check

import (
	_ "crypto/sha256" // Package reference reads only digests whose hash is linked.
	"regexp"
	"strings"

	"github.com/distribution/reference"

	"gke-gpu-platform/settings/internal/decode"
)

const domain = `([A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?\.)+[a-z][a-z0-9-]*[a-z0-9]`

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// Each of these reports whether a text is of its kind.
var (
	IsDomain       = regexp.MustCompile(`^` + domain + `$`).MatchString
	IsEmailAddress = regexp.MustCompile(`^[\w'+=&%#-]+(\.[\w'+=&%#-]+)*@` + domain + `$`).MatchString
	IsZone         = regexp.MustCompile(`^[a-z]+-[a-z]+[0-9]+-[a-z]$`).MatchString
	IsEnvName      = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]{0,252}$`).MatchString
	IsAdapterName  = regexp.MustCompile(`^\w[\w./-]{0,127}$`).MatchString
)

// Slug cuts a text down to lower-case letters and digits, with a hyphen for each run of other characters inside it.
func Slug(text string) string {
	return strings.Trim(notInNames.ReplaceAllString(strings.ToLower(text), "-"), "-")
}

// Image refuses an image's name that a kubelet could not read. It passes over an empty name.
func Image(r *decode.Report, key, image string) {
	if _, err := reference.ParseNormalizedNamed(image); image != "" && err != nil {
		r.Fail(key, "%q is not an image; write it as REGISTRY/NAME:TAG, with the name in lower case and no empty part", image)
	}
}
