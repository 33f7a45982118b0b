// Package e2e runs the gateway in front of third-party applications, and compares each response with
// that of a second copy of the application that has no gateway.
package e2e
