package admin

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/rules"
)

const exampleRule = `{"address": "203.0.113.7", "action": "deny"}`

// readRules decodes a request body that holds one rule, an array of rules, or this API's own list
// of rules. isSingle reports the first case.
func readRules(r *http.Request) (list []rules.Rule, isSingle bool, err error) {
	body, err := readBody(r)
	if err != nil {
		return nil, false, err
	}
	if body, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), body); err == nil {
		err = checkSyntax(body)
	}
	if err != nil {
		return nil, false, refuse(http.StatusBadRequest, "%.300v (the body is JSON such as %s)", err, exampleRule)
	}
	document := gjson.ParseBytes(body)
	if listed := document.Get("rules"); listed.IsArray() {
		document = listed
	}
	items := []gjson.Result{document}
	if isSingle = !document.IsArray(); !isSingle {
		items = document.Array()
	}
	for i, item := range items {
		if item.Get("in_config").Bool() {
			continue // listed, but no edit can change it
		}
		if wrapped := item.Get("rule"); wrapped.IsObject() {
			item = wrapped
		}
		var rule rules.Rule
		if err := rule.UnmarshalJSON([]byte(item.Raw)); err != nil {
			return nil, false, locateRuleError(err, i, len(items))
		}
		list = append(list, rule)
	}
	return list, isSingle, nil
}

// checkSyntax returns an error that names the line if body is not one JSON value with unique keys.
func checkSyntax(body []byte) error {
	err := json.Unmarshal(body, new(jsontext.Value))
	syntaxErr, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err
	}
	line := 1 + bytes.Count(body[:min(int(syntaxErr.ByteOffset), len(body))], []byte("\n"))
	switch {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("line %d: duplicate field %q", line, syntaxErr.JSONPointer.LastToken())
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("line %d: the JSON is incomplete", line)
	}
	return fmt.Errorf("line %d: %w", line, syntaxErr.Err)
}

// locateRuleError adds the rule's number to err if the body holds several rules.
func locateRuleError(err error, index, ruleCount int) error {
	if ruleCount == 1 {
		return err
	}
	return fmt.Errorf("rule %d: %w", index+1, err)
}
