package bloomgate_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"uuid"

	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/middleware"
)

func testCompositeKeys(t *testing.T, db database) {
	resource := middleware.Config{Route: "/orgs/:org/tickets/:id", KeyParams: []string{"org"}}
	a, b := uuid.New(), uuid.New()
	for i, c := range []struct {
		columnType   string
		values, orgs [2]string
	}{
		{"varchar(20)", [2]string{"'acme'", "'Z/b'"}, [2]string{"acme", "Z%2Fb"}},
		{"integer", [2]string{"1", "2"}, [2]string{"1", "2"}},
		{db.bytes, [2]string{fmt.Sprintf(db.bytesLiteral, a[:]), fmt.Sprintf(db.bytesLiteral, b[:])}, [2]string{a.String(), b.String()}},
	} {
		table, rowsPerOrg := fmt.Sprint("tickets", i), []int{5010, 3, 3}[i] // the first table has two pages
		db.exec("CREATE TABLE %s (org_id %s, number integer, UNIQUE (org_id, number))", table, c.columnType)
		rows := []string{"NULL, 1", c.values[0] + ", NULL"}
		for number := 1; number <= rowsPerOrg; number++ {
			rows = append(rows, fmt.Sprint(c.values[0], ", ", number), fmt.Sprint(c.values[1], ", ", number))
		}
		db.insert(table, rows...)
		source := bloomgate.SQL(db.DB, table, "number").Columns(map[string]string{"org": "org_id"})
		in := startVerifying(t, resource, bloomgate.Config{Source: source.Where("number <> "+db.placeholder, 9000)})
		if in.Stats().IDs != int64(2*rowsPerOrg) {
			t.Errorf("%s: scanned %d rows, expected %d", c.columnType, in.Stats().IDs, 2*rowsPerOrg)
		}
		db.insert(table, c.values[0]+", 7001", c.values[1]+", 7002", c.values[0]+", 9000")
		existing := []string{c.orgs[1] + "/3", c.orgs[0] + "/7001", c.orgs[1] + "/7002"}
		absentKeys := []string{c.orgs[1] + "/7001", c.orgs[0] + "/7002", c.orgs[0] + "/9000", "😀/1"}
		for _, org := range makeIDRange(100, 1089) {
			absentKeys = append(absentKeys, org+"/1")
		}
		if actual := in.verifyBatch(slices.Concat(absentKeys, existing)...); !slices.Equal(actual, existing) {
			t.Errorf("%s: found %.200q, expected %q", c.columnType, actual, existing)
		}
	}
	for expected, columns := range map[string]map[string]string{
		`no column for the key's parameter "org"`: nil,
		`"tenant", which is not in the key`:       {"org": "org_id", "tenant": "org_id"},
		`column "orgid, number"`:                  {"org": "orgid"},
	} {
		err := newInstance(t, resource, -1).openGate(bloomgate.Config{Source: bloomgate.SQL(db.DB, "tickets0", "number").Columns(columns)})
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}
