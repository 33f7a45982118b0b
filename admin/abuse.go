package admin

import (
	"errors"
	"net/http"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/abuse"
)

// onGuard is answer for a path of the abuse layer.
func onGuard[T any](h *Handler, serve func(*http.Request, *abuse.Guard) (T, error)) http.Handler {
	return onStack(h, func(r *http.Request, s *sluice.Stack) (none T, _ error) {
		if s.Abuse() == nil {
			return none, lacks(s, "abuse layer")
		}
		return serve(r, s.Abuse())
	})
}

type blockList struct {
	Blocks []abuse.Block `json:"blocks"`
}

func listBlocks(_ *http.Request, g *abuse.Guard) (blockList, error) {
	return blockList{append([]abuse.Block{}, g.Blocks()...)}, nil
}

// shared says how far a change has come.
type shared struct {
	// Pending is set if the change holds here and Redis has yet to take it.
	Pending bool `json:"pending"`
}

func sharedOf(err error) (shared, error) {
	switch {
	case errors.Is(err, abuse.ErrNotShared):
		return shared{Pending: true}, nil
	case errors.Is(err, abuse.ErrBadModel):
		err = refuse(http.StatusBadRequest, "%v", err)
	case errors.Is(err, abuse.ErrNoRollback):
		err = refuse(http.StatusConflict, "%v", err)
	}
	return shared{}, err
}

func liftBlock(r *http.Request, g *abuse.Guard) (shared, error) {
	client, err := parseClient(r.URL.Query().Get("client"))
	if err != nil {
		return shared{}, err
	}
	return sharedOf(g.Lift(r.Context(), client))
}

type servedModel struct {
	abuse.ModelInfo
	shared
}

func modelAfter(g *abuse.Guard, err error) (servedModel, error) {
	state, err := sharedOf(err)
	return servedModel{g.Model(), state}, err
}

func showModel(_ *http.Request, g *abuse.Guard) (abuse.ModelInfo, error) { return g.Model(), nil }

func loadModel(r *http.Request, g *abuse.Guard) (servedModel, error) {
	file, err := readBody(r)
	if err != nil {
		return servedModel{}, err
	}
	return modelAfter(g, g.LoadModel(r.Context(), file))
}

func rollBackModel(r *http.Request, g *abuse.Guard) (servedModel, error) {
	return modelAfter(g, g.Rollback(r.Context()))
}
