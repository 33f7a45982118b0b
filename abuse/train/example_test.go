package train_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/sluice/sluice/abuse/train"
	"github.com/sluice/sluice/middleware"
)

func Example() {
	log := strings.NewReader(`192.0.2.1 - - [01/Mar/2026:10:00:00 +0000] "GET /shops/7 HTTP/1.1" 200 512` + "\n")
	traffic, err := train.ReadLogs(context.Background(), middleware.Config{Route: "/shops/:id"}, []string{"-"}, log)
	if err != nil {
		panic(err)
	}
	// The built-in model. Fit would make one for this site, from a longer log.
	report, err := train.Evaluate(context.Background(), train.Trial{Traffic: traffic})
	if err != nil {
		panic(err)
	}
	fmt.Println(traffic.Requests(), "request and", report.AllAttacks.Count, "simulated attacks")
	// Output: 1 request and 300 simulated attacks
}
