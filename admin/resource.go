package admin

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/netip"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/address"
)

// maxAnnounce keeps one call's wait to a few leases.
const maxAnnounce = 100_000

// idText is an ID written as a JSON string or number. A number keeps its digits.
type idText string

func (id *idText) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(id))
	}
	if strings.Trim(string(data), "-0123456789") != "" {
		return errors.New("an ID is a string or a whole number")
	}
	*id = idText(data)
	return nil
}

type change struct {
	IDs     []idText `json:"ids"`
	Deleted bool     `json:"deleted"`
	All     bool     `json:"all"`
}

type announced struct {
	Announced int  `json:"announced"`
	All       bool `json:"all,omitempty"`
}

func changed(r *http.Request, s *sluice.Stack) (announced, error) {
	c, err := readJSON[change](r, `{"ids": ["42"]}`)
	switch {
	case err != nil:
		return announced{}, err
	case !s.Resource().HasIDs():
		return announced{}, lacks(s, "IDs")
	case c.All == (c.IDs != nil) || c.All && c.Deleted:
		return announced{}, refuse(http.StatusBadRequest, `give either "ids", with "deleted": true if they are gone, or "all": true`)
	case c.All:
		return announced{All: true}, s.ChangedAll(r.Context())
	case len(c.IDs) > maxAnnounce:
		return announced{}, refuse(http.StatusRequestEntityTooLarge, `over %d IDs: send them in parts, or send "all": true`, maxAnnounce)
	}

	// The writes have happened, so one malformed ID must not keep the others from being announced.
	var ids []string
	var malformed error
	for _, raw := range c.IDs {
		if id, err := s.Resource().Canonical(string(raw)); err == nil {
			ids = append(ids, id)
		} else if malformed == nil {
			malformed = err
		}
	}
	announce := s.Changed
	if c.Deleted {
		announce = s.Deleted
	}
	if err = announce(r.Context(), ids...); err == nil && malformed != nil {
		err = refuse(http.StatusBadRequest, "%d of %d IDs were announced; of the others, the first: %v", len(ids), len(c.IDs), malformed)
	}
	return announced{Announced: len(ids)}, err
}

func rebuild(r *http.Request, s *sluice.Stack) (*filterHealth, error) {
	if s.Gate() == nil {
		return nil, lacks(s, "filter")
	}
	if err := s.Gate().Rebuild(r.Context()); err != nil {
		return nil, refuse(http.StatusBadGateway, "the old filter still serves: %v", err)
	}
	return filterHealthOf(s), nil
}

type client struct {
	Address string `json:"address"`
	User    string `json:"user"`
}

type wasReset struct {
	Layers []string `json:"layers"`
}

type resetter interface {
	ResetAddr(context.Context, netip.Addr) error
	ResetUser(context.Context, string) error
}

func reset(r *http.Request, s *sluice.Stack) (done wasReset, _ error) {
	c, err := readJSON[client](r, `{"address": "203.0.113.7"}`)
	if err != nil {
		return done, err
	}
	if c == (client{}) {
		return done, refuse(http.StatusBadRequest, `give "address", "user" or both`)
	}
	var addr netip.Addr
	if c.Address != "" {
		if addr, err = parseClient(c.Address); err != nil {
			return done, err
		}
	}
	resetIn := func(name string, layer resetter) {
		done.Layers = append(done.Layers, name)
		if c.Address != "" {
			err = errors.Join(err, layer.ResetAddr(r.Context(), addr))
		}
		if c.User != "" {
			err = errors.Join(err, layer.ResetUser(r.Context(), c.User))
		}
	}
	if layer := s.Limiter(); layer != nil {
		resetIn("ratelimit", layer)
	}
	if layer := s.Fingerprint(); layer != nil {
		resetIn("fingerprint", layer)
	}
	if done.Layers == nil {
		return done, lacks(s, "ratelimit or fingerprint layer")
	}
	return done, err
}

// parseClient reads an address, or an IPv6 client as the dashboard writes it.
func parseClient(text string) (netip.Addr, error) {
	bare, wide := strings.CutSuffix(text, "/64")
	addr := address.Parse(bare)
	if !addr.IsValid() || wide && !addr.Is6() {
		return addr, refuse(http.StatusBadRequest, "%.64q is not a client: give one address, such as 203.0.113.7, or an IPv6 /64", text)
	}
	return addr, nil
}
