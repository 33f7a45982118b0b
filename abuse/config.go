package abuse

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sluice/sluice/abuse/internal/behavior"
	"github.com/sluice/sluice/abuse/internal/model"
	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
)

const (
	maxMisses   = 1_000_000
	maxClients  = 1 << 24
	maxDuration = 30 * 24 * time.Hour
)

// Mode says what the detector does with a client that it flags.
type Mode uint8

// The modes.
const (
	DetectorShadow  Mode = iota // lists and counts the client, and lets it pass
	DetectorEnforce             // blocks it
	DetectorOff                 // scores nobody
)

var modeNames = [...]string{"shadow", "enforce", "off"}

// String returns "shadow", "enforce" or "off".
func (m Mode) String() string {
	if m > DetectorOff {
		return "unknown"
	}
	return modeNames[m]
}

// MarshalText implements encoding.TextMarshaler.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads what String returns.
func (m *Mode) UnmarshalText(text []byte) error {
	for mode, name := range modeNames {
		if name == string(text) {
			*m = Mode(mode)
			return nil
		}
	}
	return fmt.Errorf("%q is not a mode of the detector: use shadow, enforce or off", text)
}

// Config describes the layer. All but Resource may be zero.
type Config struct {
	// Resource must have a Route.
	Resource *middleware.Resource

	// Misses is how many distinct invalid or absent IDs a client may ask an instance for at once.
	// Zero means 100.
	Misses int `key:"misses"`
	// Window is how long a spent budget takes to refill. Zero means 10m.
	Window time.Duration `key:"window"`

	// Block is the length of a client's first block. Each further one is twice as long.
	// Zero means 1m, or MaxBlock if that is less.
	Block time.Duration `key:"block"`
	// MaxBlock is the longest block, and how long a block counts against a client after its end.
	// Zero means 1h, or Block if that is more.
	MaxBlock time.Duration `key:"max_block"`

	// Detector is what the trained detector does: shadow, enforce or off. Zero means shadow.
	Detector Mode `key:"detector" enum:"shadow enforce off"`
	// Model is the content of a file that sluice train wrote. Empty means ModelFile.
	Model []byte `from:"model_file"`
	// ModelFile is the path of such a file. Empty means the built-in model.
	ModelFile string `key:"model_file" doc:"A model from sluice train. Reloaded when it changes. Default: the built-in model."`

	// Clients is how many clients are followed at a time, at under 450 bytes each. It is rounded up
	// to a power of two, 2,048 at least. Zero means 32,768.
	Clients int `key:"clients"`

	// Shadow lists and counts whom the budget and the detector would block, and blocks nobody.
	Shadow bool `key:"shadow"`
}

func (c Config) withDefaults() Config {
	c.Misses = cmp.Or(c.Misses, behavior.DefaultMisses)
	c.Window = cmp.Or(c.Window, behavior.DefaultWindow)
	c.MaxBlock = cmp.Or(c.MaxBlock, max(time.Hour, c.Block))
	c.Block = cmp.Or(c.Block, min(time.Minute, c.MaxBlock))
	c.Clients = cmp.Or(c.Clients, 1<<15)
	return c
}

func (c Config) check() error {
	switch {
	case c.Resource == nil:
		return setting.Errorf("Resource", "it is nil; create one with middleware.New")
	case !c.Resource.HasIDs():
		return setting.Errorf("Resource", `it has no Route, so no request can miss; give it one, such as "/shops/:id"`)
	case c.Detector > DetectorOff:
		return setting.Errorf("Detector", "%d is unknown; use abuse.DetectorShadow, DetectorEnforce or DetectorOff", c.Detector)
	case len(c.Model) > 0 && c.ModelFile != "":
		return setting.Errorf("Model", "ModelFile is set too; keep one")
	case c.Block > c.MaxBlock:
		return setting.Errorf("Block", "%v is longer than %v; raise %s", c.Block, c.MaxBlock, setting.Field("MaxBlock"))
	}
	return cmp.Or(
		setting.CheckRange("Misses", c.Misses, 1, maxMisses),
		setting.CheckRange("Clients", c.Clients, 1, maxClients),
		setting.CheckRange("Window", c.Window, time.Second, maxDuration),
		setting.CheckRange("MaxBlock", c.MaxBlock, time.Second, maxDuration),
		setting.CheckRange("Block", c.Block, time.Second, maxDuration))
}

// model returns the model that serves until one is loaded, and where it is from.
func (c Config) model() (m *model.Model, source string, err error) {
	switch {
	case len(c.Model) > 0:
		if m, err = model.Parse(c.Model); err != nil {
			err = setting.Errorf("Model", "%w", err)
		}
	case c.ModelFile != "":
		if m, err = model.Read(c.ModelFile); err != nil {
			err = setting.Errorf("ModelFile", "%q: %w", c.ModelFile, err)
		}
	default:
		m, err = model.Default()
		return m, "built-in", err
	}
	return m, "config", err
}
