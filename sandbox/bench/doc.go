// Package bench measures previews and `make up` on the sandbox, each beside its baseline or target.
package bench
