// Package safefs reads and writes files as root beside untrusted users, by one rule for which paths may be trusted.
package safefs
