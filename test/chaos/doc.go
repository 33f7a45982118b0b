// Package chaos holds the tests that break Redis, instances and the ID source under load, and
// look for a false 404. Each instance is a process of its own, so that it can be frozen or killed.
//
// For a long run of random faults:
//
//	SLUICE_TEST_LONG=1 go test ./test/chaos -run Random -chaos.for 10m -chaos.seed 7 -timeout 20m
package chaos
