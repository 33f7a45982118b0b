package rules_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/rules"
)

func TestCheckResources(t *testing.T) {
	idRules := map[string]*middleware.IDRule{
		"shops":    {Max: 5000},
		"orders":   {Kind: middleware.UUID},
		"products": {Kind: middleware.String, Pattern: `^product_\d+(-[a-z]+)?$`, MaxLen: 20},
		"tags":     {Kind: middleware.String, Pattern: `[a-z]+`, IgnoreCase: true},
		"other":    nil,
	}
	for resource, patterns := range map[string]struct{ valid, invalid []string }{
		"shops":    {[]string{"", "*", "7", "007", "42*", "*00", "1*2*3"}, []string{"product_*", "/shops/7", "0", "5001", "00*", "4 *", "1.5"}},
		"orders":   {[]string{"123E*", "*-4*", "123e4567-e89b-42d3-a456-426614174000"}, []string{"123", "g*", "123e4567e*", "*--*"}},
		"products": {[]string{"product_*", "*7-red", "product_1", "p*_*1*"}, []string{"Product_*", "product_", "*_x*", "product_1234567890123*"}},
		"tags":     {[]string{"Go*", "go"}, []string{"go1*"}},
		"other":    {[]string{""}, []string{"*"}},
		"":         {[]string{"7", "product_*"}, []string{"/shops/*"}},
	} {
		for _, pattern := range patterns.valid {
			if err := (rules.Rule{Resource: resource, Pattern: pattern}).CheckResources(idRules); err != nil {
				t.Error(err)
			}
		}
		for _, pattern := range patterns.invalid {
			err := rules.Rule{Resource: resource, Pattern: pattern}.CheckResources(idRules)
			if !errors.Is(err, rules.ErrInvalid) || !strings.Contains(err.Error(), "matches no valid ID") {
				t.Errorf("resource %q, pattern %q: got %v", resource, pattern, err)
			}
		}
	}
	if err := (rules.Rule{Resource: "shop"}).CheckResources(idRules); err == nil || !strings.Contains(err.Error(), `"shop": use one of orders, other`) {
		t.Errorf("unknown resource: got %v", err)
	}
}
