package rules

import (
	"cmp"
	"fmt"
	"maps"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/middleware"
)

// CheckResources returns an error that wraps ErrInvalid if r could never match a request to these
// resources: its Resource is not among them, or its Pattern matches no valid ID. The map's keys
// are resource names, and a nil value is a resource with no IDs.
func (r Rule) CheckResources(idRules map[string]*middleware.IDRule) error {
	names := slices.Sorted(maps.Keys(idRules))
	if r.Resource != "" {
		if !slices.Contains(names, r.Resource) {
			return fmt.Errorf("%w: no resource is named %.128q: use one of %s", ErrInvalid, r.Resource, strings.Join(names, ", "))
		}
		names = []string{r.Resource}
	}
	ids, err := parsePattern(r.Pattern)
	if err != nil || ids == nil || len(r.Pattern) > maxText {
		return nil // Check reports a malformed pattern
	}
	var kinds []string
	for _, name := range names {
		switch idRule := idRules[name]; {
		case idRule == nil:
			kinds = append(kinds, name+" (no IDs)")
		case ids.canMatchID(*idRule):
			return nil
		default:
			kinds = append(kinds, fmt.Sprintf("%s (%v IDs)", name, idRule.Kind))
		}
	}
	return fmt.Errorf("%w: pattern %q matches no valid ID of %s: it is compared with the ID alone, not the path", ErrInvalid, r.Pattern, strings.Join(kinds, ", "))
}

// canMatchID reports false only if p matches no ID that is valid under rule.
func (p pattern) canMatchID(rule middleware.IDRule) bool {
	if canonical := p.canonicalize(); canonical != nil && (rule.Kind != middleware.String || rule.IgnoreCase) {
		p = canonical
	}
	switch literalText := strings.Join(p, ""); {
	case rule.Kind == middleware.UUID:
		return p.intersects(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	case rule.Kind == middleware.String:
		return (rule.MaxLen == 0 || len(literalText) <= rule.MaxLen) && p.intersects(cmp.Or(rule.Pattern, `\P{Cc}+`))
	case len(p) > 1:
		return p.intersects(`0|-?[1-9][0-9]{0,18}`)
	}
	if rule.Min == 0 && !rule.AllowZero {
		rule.Min = 1
	}
	id, err := strconv.ParseInt(p[0], 10, 64)
	return err == nil && id >= rule.Min && (rule.Max == 0 || id <= rule.Max)
}

// intersects reports whether some text matches both p and the whole of a regular expression. It
// tracks the set of instructions that the expression's automaton can reach. Assertions such as \b
// are assumed to hold, so it can err only towards true.
func (p pattern) intersects(expression string) bool {
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return true // the resource's own validation reports it
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return true
	}
	states := []uint32{uint32(program.Start)}
	for i, part := range p {
		states = expandStates(program, states, i > 0)
		for _, char := range part {
			var next []uint32
			for _, pc := range states {
				if inst := &program.Inst[pc]; consumesRune(inst) && inst.MatchRune(char) {
					next = append(next, inst.Out)
				}
			}
			states = expandStates(program, next, false)
		}
	}
	return slices.ContainsFunc(states, func(pc uint32) bool { return program.Inst[pc].Op == syntax.InstMatch })
}

// expandStates returns the instructions reachable from pending without input or, if afterStar is
// set, with any input.
func expandStates(program *syntax.Prog, pending []uint32, afterStar bool) (reached []uint32) {
	visited := make([]bool, len(program.Inst))
	for len(pending) > 0 {
		pc := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; visited[pc] {
			continue
		}
		visited[pc], reached = true, append(reached, pc)
		switch inst := &program.Inst[pc]; {
		case inst.Op == syntax.InstAlt || inst.Op == syntax.InstAltMatch:
			pending = append(pending, inst.Out, inst.Arg)
		case inst.Op == syntax.InstMatch || inst.Op == syntax.InstFail:
		case afterStar || !consumesRune(inst):
			pending = append(pending, inst.Out)
		}
	}
	return reached
}

func consumesRune(inst *syntax.Inst) bool {
	return slices.Contains([]syntax.InstOp{syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL}, inst.Op)
}
