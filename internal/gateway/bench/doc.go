// Package bench measures the gateway beside other proxies. `make bench` runs it.
package bench
