package train

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/sluice/sluice/abuse/internal/model"
	"github.com/sluice/sluice/abuse/internal/simulate"
)

const maxNamed = 20

// Counts has a number for each method.
type Counts struct {
	// Baseline is a leaky bucket of 10 distinct misses that leaks one every 10 seconds.
	Baseline int `json:"baseline"`
	// Budget is the miss budget with its defaults.
	Budget int `json:"budget"`
	Model  int `json:"model"`
	// Both is the budget and the model together, as the layer runs them.
	Both int `json:"both"`
}

func (c *Counts) byMethod() [numMethods]*int {
	return [numMethods]*int{byBaseline: &c.Baseline, byBudget: &c.Budget, byModel: &c.Model, byBoth: &c.Both}
}

// Attacks is how one kind of attack fared.
type Attacks struct {
	Kind  string `json:"kind"`
	Count int    `json:"count"`
	// Missed counts attacks of which fewer than half of the addresses were flagged.
	Missed Counts `json:"missed"`
	// Requests is how many they made, and Unflagged how many of those came before their address
	// was first flagged, or with that request.
	Requests  int    `json:"requests"`
	Unflagged Counts `json:"unflagged"`
}

func (a *Attacks) add(addresses []verdict) {
	a.Count++
	for _, v := range addresses {
		a.Requests += v.requests
	}
	for method, unflagged := range a.Unflagged.byMethod() {
		flagged := 0
		for _, v := range addresses {
			if v.at[method] == 0 {
				*unflagged += v.requests
			} else {
				*unflagged += v.at[method]
				flagged++
			}
		}
		if 2*flagged < len(addresses) {
			*a.Missed.byMethod()[method]++
		}
	}
}

// Report is the result of a Trial.
type Report struct {
	// Model is the model's ID.
	Model string `json:"model"`
	// Simulated reports that the clients, too, were simulated.
	Simulated bool `json:"simulated"`
	Tuning    bool `json:"tuning"`

	// Clients counts those that are not listed as bad. Any of them may still be a scanner.
	Clients int `json:"clients"`
	// Scored counts those of them that asked enough for the model to judge them.
	Scored  int    `json:"scored"`
	Flagged Counts `json:"flagged"`
	// Suspects names up to 20 of them that the model flagged.
	Suspects []netip.Addr `json:"suspects"`

	// Listed is the known-bad clients, each as an attack.
	Listed     Attacks   `json:"listed,omitzero"`
	Attacks    []Attacks `json:"attacks"`
	AllAttacks Attacks   `json:"all_attacks"`
}

func newReport(m *model.Model, trial Trial) *Report {
	r := &Report{
		Model: m.ID, Simulated: trial.Traffic == nil, Tuning: trial.Tuning,
		Suspects: []netip.Addr{}, AllAttacks: Attacks{Kind: "all simulated"},
	}
	for kind := range simulate.NumKinds {
		r.Attacks = append(r.Attacks, Attacks{Kind: kind.String()})
	}
	return r
}

func (r *Report) addClients(clients []client, verdicts []verdict, heldOut bool) {
	for who, c := range clients {
		if c.heldOut != heldOut {
			continue
		}
		if c.bad {
			r.Listed.Kind = "listed clients"
			r.Listed.add(verdicts[who : who+1])
			continue
		}
		r.Clients++
		if verdicts[who].scored {
			r.Scored++
		}
		for method, flagged := range r.Flagged.byMethod() {
			*flagged += min(verdicts[who].at[method], 1)
		}
		if verdicts[who].at[byModel] != 0 && c.addr.IsValid() && len(r.Suspects) < maxNamed {
			r.Suspects = append(r.Suspects, c.addr)
		}
	}
}

// String returns the report as tables for a terminal.
func (r *Report) String() string {
	var text strings.Builder
	half, clients := "held-out", "The log is unlabelled, so a flagged client may be a real scanner."
	if r.Tuning {
		half = "training"
	}
	if r.Simulated {
		clients = "So are the clients."
	}
	fmt.Fprintf(&text, "Model %s on the %s clients and attack settings.\nThe attacks are simulated. %s\n\n", r.Model, half, clients)

	var cells strings.Builder
	heading := func(title string) { fmt.Fprintf(&cells, "%s\tof\tbaseline\tbudget\tmodel\tboth\n", title) }
	line := func(name string, of int, c Counts, cell func(n, of int) string) {
		fmt.Fprintf(&cells, "  %s\t%d", name, of)
		for _, n := range c.byMethod() {
			cells.WriteString("\t" + cell(*n, of))
		}
		cells.WriteString("\n")
	}
	attacks := slices.Concat(r.Attacks, []Attacks{r.AllAttacks})
	if r.Listed.Count > 0 {
		attacks = append(attacks, r.Listed)
	}
	heading("Clients flagged")
	line("not listed as bad", r.Clients, r.Flagged, func(n, of int) string { return fmt.Sprintf("%d (%.2f%%)", n, percent(n, of)) })
	heading("Attacks missed")
	for _, a := range attacks {
		line(a.Kind, a.Count, a.Missed, func(n, _ int) string { return fmt.Sprint(n) })
	}
	heading("Requests before a flag")
	for _, a := range attacks {
		line(a.Kind, a.Requests, a.Unflagged, func(n, of int) string { return fmt.Sprintf("%.0f%%", percent(n, of)) })
	}
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	_, _ = table.Write([]byte(cells.String())) // a Builder never fails
	_ = table.Flush()

	fmt.Fprintf(&text, "\n%d of the %d clients asked enough to be scored by the model.\n", r.Scored, r.Clients)
	if missed := r.AllAttacks.Missed; missed.Model+r.Listed.Missed.Model >= missed.Budget+r.Listed.Missed.Budget {
		text.WriteString("\nThe model does not beat the plain miss budget.\n")
	}
	if len(r.Suspects) > 0 {
		fmt.Fprintf(&text, "\nFlagged by the model: %v\n", r.Suspects)
	}
	return text.String()
}

func percent(n, of int) float64 { return 100 * float64(n) / float64(max(of, 1)) }
