package stacktest

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARequestForAnotherHostEndsHere(t *testing.T) {
	response, err := http.DefaultClient.Get("https://example.invalid")
	require.NoError(t, err)
	assert.Equal(t, http.StatusForbidden, response.StatusCode)
}
