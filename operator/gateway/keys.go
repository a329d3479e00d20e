package gateway

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// keyHeader is the other place for a key. Anthropic's clients use it, and it passes the API server's proxy, which drops Authorization.
const keyHeader = "X-Api-Key"

type keys struct {
	// Looking up a digest takes no longer for a key that is nearly right.
	byDigest map[[sha256.Size]byte]string
	limits   map[string]*limit
}

type limit struct {
	*rate.Limiter
	charged atomic.Int64
}

func newKeys(digests map[string]string, requestsPerMinute map[string]int) (*keys, error) {
	k := &keys{byDigest: map[[sha256.Size]byte]string{}, limits: map[string]*limit{}}
	for name, text := range digests {
		digest, err := hex.DecodeString(text)
		if err != nil || len(digest) != sha256.Size {
			return nil, fmt.Errorf("key %s is not given as a SHA-256 in hex", name)
		}
		k.byDigest[[sha256.Size]byte(digest)] = name
	}
	for name, requests := range requestsPerMinute {
		k.limits[name] = &limit{Limiter: rate.NewLimiter(rate.Limit(requests)/60, requests)}
	}
	return k, nil
}

// authenticate returns the name of the request's key.
func (k *keys) authenticate(header http.Header) (string, error) {
	if len(k.byDigest) == 0 {
		return "", nil
	}
	key := header.Get(keyHeader)
	if scheme, token, _ := strings.Cut(header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") && key == "" {
		key = strings.TrimSpace(token)
	}
	if name, known := k.byDigest[sha256.Sum256([]byte(key))]; known {
		return name, nil
	}
	return "", refuse(http.StatusUnauthorized, "invalid_api_key", "The API key is missing or wrong. Send it in the header Authorization: Bearer KEY.")
}

// charge counts a request against its key's limit.
func (k *keys) charge(name string) error {
	limit := k.limits[name]
	if limit == nil {
		return nil
	}
	if !limit.Allow() {
		wait := math.Ceil((1 - limit.Tokens()) / float64(limit.Limit()))
		return refuse(http.StatusTooManyRequests, "rate_limit_exceeded", "The key %s may send %d requests a minute.", name, limit.Burst()).retryAfter(max(int(wait), 1))
	}
	limit.charged.Add(1)
	return nil
}

// Charged gives how many requests this replica has ever let through, for each key that has a limit.
func (k *keys) Charged() map[string]int {
	charged := map[string]int{}
	for name, limit := range k.limits {
		if count := limit.charged.Load(); count > 0 {
			charged[name] = int(count)
		}
	}
	return charged
}

// ChargeForPeer counts requests that another replica has let through, so that a limit holds over all of them.
func (k *keys) ChargeForPeer(name string, requests int) {
	if limit := k.limits[name]; limit != nil && requests > 0 {
		limit.ReserveN(time.Now(), min(requests, limit.Burst()))
	}
}
