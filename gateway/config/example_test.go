package config_test

import (
	"fmt"

	"github.com/sluice/sluice/gateway/config"
)

func ExampleParse() {
	_, err := config.Parse("sluice.yaml", []byte(`upstream: http://127.0.0.1:9000
resources:
  - route: /shops/:id
    cache: {absent_tll: 2m}
`))
	fmt.Println(err)
	// Output: sluice.yaml: line 4: resources[0].cache.absent_tll: unknown key; did you mean "absent_ttl"?
}
