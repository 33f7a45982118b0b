package middleware

import (
	"strings"

	"github.com/go-playground/validator/v10"

	"github.com/sluice/sluice/internal/setting"
)

// tagRule applies an IDRule's validator tag.
type tagRule struct {
	validate *validator.Validate
	tag      string
	numeric  bool // on a string, gt and max would compare its length
}

func newTagRule(rule IDRule) (t *tagRule, err error) {
	if rule.Tag == "" {
		return nil, nil
	}
	defer func() {
		if cause := recover(); cause != nil {
			t, err = nil, setting.Errorf("Tag", "%q does not suit %v IDs: %v", rule.Tag, rule.Kind, cause)
		}
	}()
	// validator panics at a bad rule only when a value gets that far, so try each on its own.
	t = &tagRule{validate: validator.New(), numeric: rule.Kind == Int}
	for _, t.tag = range append(strings.FieldsFunc(rule.Tag, func(c rune) bool { return c == ',' || c == '|' }), rule.Tag) {
		t.allows(parsedID{text: "1", number: 1})
	}
	return t, nil
}

func (t *tagRule) allows(id parsedID) bool {
	if t.numeric {
		return t.validate.Var(id.number, t.tag) == nil
	}
	return t.validate.Var(id.text, t.tag) == nil
}
