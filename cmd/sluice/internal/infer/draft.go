// Package infer derives a gateway config from an OpenAPI document or from an access log.
//
// Both sources fill one tree of path segments (tree.go), from which resources.go derives the
// resources.
package infer

import (
	"fmt"
	"strconv"
	"strings"
)

// Draft is an inferred config.
type Draft struct {
	source    string // such as "10,000 requests"
	resources []*resource
	perIP     string
	// doubts are what the source could not settle, for the user to check.
	doubts []string
}

func (d *Draft) addDoubt(format string, args ...any) {
	d.doubts = append(d.doubts, fmt.Sprintf(format, args...))
}

// FormatSummary returns what was inferred and what was uncertain, for a terminal.
func (d *Draft) FormatSummary() string {
	var out strings.Builder
	fmt.Fprintf(&out, "Inferred from %s:\n", d.source)
	for _, r := range d.resources {
		fmt.Fprintf(&out, "  %s: %s", r.route, r.id.describe())
		if len(r.except) > 0 {
			fmt.Fprintf(&out, "; not IDs: %s", strings.Join(r.except, ", "))
		}
		if len(r.aliases) > 0 {
			fmt.Fprintf(&out, "; also at %s", strings.Join(r.aliases, ", "))
		}
		out.WriteString("\n")
	}
	if len(d.resources) == 0 {
		out.WriteString("  no route with an ID\n")
	}
	fmt.Fprintf(&out, "  limit for each address: %s\n\nTo check:\n", d.perIP)
	for _, doubt := range d.doubts {
		fmt.Fprintf(&out, "  - %s\n", doubt)
	}
	return out.String()
}

// FormatConfig returns the config file.
func (d *Draft) FormatConfig() string {
	var out strings.Builder
	fmt.Fprintf(&out, "# Sluice gateway, inferred from %s.\n", d.source)
	out.WriteString("# Every key: https://github.com/sluice/sluice/blob/main/docs/config.md\n#\n# To check:\n")
	for _, doubt := range d.doubts {
		fmt.Fprintf(&out, "# - %s\n", doubt)
	}
	fmt.Fprintf(&out, `
listen: 127.0.0.1:8080
upstream: http://127.0.0.1:9000   # your API

# Count what would be stopped, and stop nothing. Remove this line to enforce.
shadow: true

# Behind nginx or a load balancer, list it here, or all clients count as one.
# trusted_proxies: [127.0.0.1/32]

# For each resource, and for all other paths together.
limit: {per_ip: %s}
`, d.perIP)
	if len(d.resources) > 0 {
		out.WriteString(`
# Add "known" to a resource, and requests for absent IDs stop reaching the API:
#   known: {sql: "${DATABASE_URL}", table: shops, column: id}
resources:
`)
	}
	for _, r := range d.resources {
		r.writeYAML(&out)
	}
	return out.String()
}

func (r *resource) writeYAML(out *strings.Builder) {
	fmt.Fprintf(out, "  - route: %s\n", r.route)
	if r.name != "" {
		fmt.Fprintf(out, "    name: %s\n", quoteYAML(r.name))
	}
	if len(r.aliases) > 0 {
		fmt.Fprintf(out, "    aliases: %s\n", formatYAMLList(r.aliases))
	}
	if len(r.except) > 0 {
		fmt.Fprintf(out, "    except: %s\n", formatYAMLList(r.except))
	}
	fmt.Fprintf(out, "    id: {%s}\n", strings.Join(r.id.listSettings(), ", "))
	if r.disablesAbsentCache {
		out.WriteString("    cache: {absent_ttl: 0}\n")
	}
}

func formatYAMLList(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = quoteYAML(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// quoteYAML relies on Go's escapes being a subset of YAML's. It also escapes "${", with which the
// config would read an environment variable.
func quoteYAML(text string) string {
	return strings.ReplaceAll(strconv.Quote(text), "${", `$\x7b`)
}
