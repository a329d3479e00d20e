// Package contract is what the stack and the operator agree on. Its other files are copies from operator/platform.
package contract

// Toleration has the fields of Kubernetes' type that the stack uses.
type Toleration struct {
	Key      string `json:"key"`
	Operator string `json:"operator"`
	Effect   string `json:"effect"`
}
