package admin

import (
	"errors"
	"net/http"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/rules"
)

// onRules is answer for a path of the rules engine.
func onRules[T any](h *Handler, serve func(*http.Request, *rules.Engine) (T, error)) http.Handler {
	return answer(h, func(r *http.Request) (value T, err error) {
		engine := h.current.Load().rules
		if engine == nil {
			return value, refuse(http.StatusConflict, "there is no rules engine: make one with rules.New, and give it to the stacks")
		}
		switch value, err = serve(r, engine); {
		case errors.Is(err, rules.ErrInvalid):
			err = refuse(http.StatusBadRequest, "%v", err)
		case errors.Is(err, rules.ErrNotFound):
			err = refuse(http.StatusNotFound, "%v", err)
		case errors.Is(err, rules.ErrInConfig):
			err = refuse(http.StatusConflict, "%v", err)
		}
		return value, err
	})
}

type ruleList struct {
	Rules      []rules.Status `json:"rules"`
	Total      int            `json:"total"`
	Version    uint64         `json:"version"`
	Pending    bool           `json:"pending"`
	Unreadable int            `json:"unreadable"`
	Shadow     bool           `json:"shadow"`
}

func ruleListOf(engine *rules.Engine) ruleList {
	list, stats := engine.List(), engine.Stats()
	return ruleList{list, len(list), stats.Version, stats.Pending, stats.Unreadable, stats.Shadow}
}

func listRules(_ *http.Request, engine *rules.Engine) (ruleList, error) {
	return ruleListOf(engine), nil
}

func (h *Handler) putRules(r *http.Request, engine *rules.Engine) (rules.Edit, error) {
	list, _, err := readRules(r)
	if err == nil {
		err = h.checkRuleResources(list)
	}
	if err != nil {
		return rules.Edit{}, err
	}
	return engine.Put(r.Context(), list...)
}

func (h *Handler) replaceRules(r *http.Request, engine *rules.Engine) (rules.Edit, error) {
	list, isSingle, err := readRules(r)
	if isSingle {
		err = refuse(http.StatusBadRequest, "PUT deletes every other shared rule, so it takes an array: to add or change one rule, use POST")
	} else if err == nil {
		err = h.checkRuleResources(list)
	}
	if err != nil {
		return rules.Edit{}, err
	}
	return engine.Replace(r.Context(), list)
}

// checkRuleResources refuses rules that could match no request to the handler's stacks. A handler
// with no stacks does not know the resources, and checks nothing.
func (h *Handler) checkRuleResources(list []rules.Rule) error {
	stacks := h.current.Load().stacks
	if len(stacks) == 0 {
		return nil
	}
	idRules := make(map[string]*middleware.IDRule, len(stacks))
	for _, stack := range stacks {
		res := stack.Resource()
		if idRules[res.Name()] = nil; res.KeyParams() != nil {
			idRules[res.Name()] = &middleware.IDRule{Kind: middleware.String, IgnoreCase: true} // such as "acme/7"
		} else if res.HasIDs() {
			idRules[res.Name()] = new(res.IDRule())
		}
	}
	for i, rule := range list {
		if err := rule.CheckResources(idRules); err != nil {
			return locateRuleError(err, i, len(list))
		}
	}
	return nil
}

func deleteRule(r *http.Request, engine *rules.Engine) (rules.Edit, error) {
	return engine.Delete(r.Context(), r.PathValue("id"))
}
