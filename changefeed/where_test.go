package changefeed

import "testing"

func TestFindInvisibleToken(t *testing.T) {
	columns := []string{"deleted_at", "status", "Tenant", "owner_id"}
	for where, expected := range map[string]string{
		"":                   "",
		"deleted_at IS NULL": "",
		`status IN ('a', 'it''s') AND "Tenant" = $1 AND NOT (owner_id <> ?)`: "",
		"lower(`status`) LIKE 'a%' OR coalesce(owner_id, 0)::bigint > 1.5":   "",
		"deleted_at > now()":                  "now(",
		"deleted_at > CURRENT_DATE":           "CURRENT_DATE",
		"deleted_at > 'Today'":                "'Today'",
		"owner_id IN (SELECT id FROM owners)": "SELECT",
		"owner_id IN owners":                  "owners", // SQLite
		"status (owner_id)":                   "status (",
		`"status"(owner_id)`:                  `"status"(`,
		"owner_id = @current":                 "@",
		`status = 'a\' OR now() -- '`:         "'",
		"status = 'a' /* ' */ OR now()":       "/*",
	} {
		if token := findInvisibleToken(where, columns); token != expected {
			t.Errorf("findInvisibleToken(%q) = %q, expected %q", where, token, expected)
		}
	}
}
