package settings_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"gke-gpu-platform/internal/stacktest"
)

func TestALoginWhoseTokenIsItsUserNameIsKept(t *testing.T) {
	plan := stacktest.Plan(t, `registryAuth: '{"auths": {"example.com": {"auth": "dG9rZW46"}}}'`) // "token:"
	assert.Contains(t, plan.RegistryLogins, "example.com")
}
