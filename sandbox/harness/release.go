package harness

import "fmt"

// UseRelease replaces the program with that of an earlier release. The sandbox and the stack files stay today's.
func (s *Sandbox) UseRelease(version int) {
	s.Must("sh", "-ec", fmt.Sprintf(`mkdir .today
		for name in *; do case $name in sandbox|bin|Makefile|Pulumi.*.yaml) ;; *) mv "$name" .today ;; esac; done
		tar -xzf .today/stack/testdata/release-%d/source.tar.gz --exclude=Pulumi.dev.yaml`, version))
}

// UseToday undoes UseRelease.
func (s *Sandbox) UseToday() {
	s.Must("sh", "-ec", `rm -rf *.go; for name in .today/*; do rm -rf "${name#.today/}"; mv "$name" .; done`)
}
