package model

import (
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/abuse/internal/behavior"
)

const fixture = "testdata/format1.json"

// Users keep model files, so this one must give these numbers for good.
func TestFormat1(t *testing.T) {
	m, err := Read(fixture)
	if err != nil {
		t.Fatal(err)
	}
	var f behavior.Features
	f[slices.Index(behavior.Names[:], "miss_share")] = 1
	f[slices.Index(behavior.Names[:], "lone_misses")] = 7 // read as log2(1+7)
	// Both units sum to 0.75, which squashes to 0.6.
	if got, want := m.Score(&f), 5*0.6+10*0.6-2; math.Abs(got-want) > 1e-9 {
		t.Errorf("score %v, want %v", got, want)
	}
	causes := m.Explain(&f)
	if len(causes) != 2 || causes[0].Feature != "lone_misses" || causes[0].Value != 7 || math.Abs(causes[1].Weight-3) > 1e-9 {
		t.Errorf("causes: %+v", causes)
	}
	if again, err := Parse(m.JSON); err != nil || again.ID != m.ID {
		t.Errorf("the ID depends on the layout: %v", err)
	}
}

func TestBadFilesAreRefusedWithTheCause(t *testing.T) {
	good, err := os.ReadFile(fixture)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ old, new, want string }{
		{`"sluice_model": 1`, `"sluice_model": 2, "units": 7`, "format 2"},
		{`"sluice_model": 1,`, ``, "lacks"},
		{`"threshold": 2`, `"other": 2`, "needs a threshold"},
		{`"threshold": 2`, `"threshold": NaN`, "not a model file"},
		{`"threshold": 2`, `"threshold": 2, "units": []`, "0 units"},
		{`"threshold": 2`, `"threshold": 2, "inputs": []`, "no inputs"},
		{`"miss_share"`, `"mood"`, `"mood"`},
		{`"miss_share"`, `"lone_misses"`, "twice"},
		{`"scale": 2`, `"scale": 0`, "scale"},
		{`[0, 1]`, `[0]`, "unit 2 has 1 weights"},
		{`"out": 5`, `"out": 1e300`, "unit 1"},
		{`fixture`, strings.Repeat("x", 501), "500 bytes"},
		{`{`, strings.Repeat(" ", MaxBytes) + `{`, "larger"},
		{"2\n}", "2", "not a model file"},
	} {
		if _, err := Parse([]byte(strings.Replace(string(good), c.old, c.new, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40s: got %v, want %q", c.new, err, c.want)
		}
	}
}

func TestTheBuiltInModelKnowsNoRealLog(t *testing.T) {
	m, err := Default()
	if err != nil || !strings.HasPrefix(m.TrainedOn, "simulated traffic only") {
		t.Fatalf("%+v, %v", m, err)
	}
}
