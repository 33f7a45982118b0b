package hooks

import (
	"slices"
	"testing"
)

func TestSnapshotIsUnaffectedByUpdates(t *testing.T) {
	var list List[int]
	a, b, c := new(1), new(1), new(3)
	removeA := list.Add(a)
	list.Add(b)
	snapshot := list.All()
	removeA()
	removeA()
	list.Add(c)
	if !slices.Equal(snapshot, []*int{a, b}) || !slices.Equal(list.All(), []*int{b, c}) {
		t.Errorf("the snapshot is %v and the list %v", snapshot, list.All())
	}
}
