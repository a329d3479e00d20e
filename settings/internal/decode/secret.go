package decode

// Secret is text that must never appear unencrypted in a log or in the state.
type Secret string

func (Secret) String() string { return "[secret]" }

// WarnUnlessSecret warns of a key that holds a credential but was set without --secret.
func (r *Report) WarnUnlessSecret(key string) {
	if !r.IsSecret(key) {
		r.Warn(key, "stands in the stack file as plain text; set it again with --secret")
	}
}
