// Package sluice keeps requests for things that do not exist, and floods in general, away from
// the database behind a gin or net/http app.
//
// NewApp stacks the layers of each resource in order, and New does so for one resource:
//
//	validate → rules → ratelimit → fingerprint → abuse → bloomgate → negcache → shed → handler
//
// Each layer is a package of its own, and also works alone.
package sluice
