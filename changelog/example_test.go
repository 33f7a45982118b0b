package changelog_test

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/middleware"
)

// An app's own cache can subscribe to the log as Sluice's layers do.
func Example() {
	ctx := context.Background()
	shops, err := middleware.New(middleware.Config{Route: "/shops/:id"})
	if err != nil {
		panic(err)
	}
	defer shops.Close()
	log, err := changelog.New(ctx, changelog.Config{Resource: shops})
	if err != nil {
		panic(err)
	}
	defer func() { _ = log.Close() }()

	log.Subscribe(changelog.Subscriber{Apply: func(_ time.Time, changes []changelog.Change) {
		fmt.Println("invalidate", changes[0].ID)
	}})
	fmt.Println(log.Changed(ctx, "007"))
	// Output:
	// invalidate 7
	// <nil>
}
