package table

import (
	"math/rand/v2"
	"testing"
)

func rankByValue(v *int64, _ int64) int64 { return *v }

func storeValue(t *Table[int64], hash uint64, value int64) {
	e, _ := t.Get(hash, 0)
	*e.Value = value
	e.Unlock()
}

func TestFloodNeitherGrowsTheTableNorEvictsActiveKeys(t *testing.T) {
	const capacity = 1 << 15
	table, random := New(capacity, rankByValue), rand.New(rand.NewPCG(1, 2))
	active := map[uint64]int64{0: 2}
	storeValue(table, 0, 2)
	for i := range int64(2000) {
		hash := random.Uint64()
		active[hash] = i + 2
		storeValue(table, hash, i+2)
	}
	for range 10 * capacity {
		storeValue(table, random.Uint64(), 1)
	}
	if n := table.Live(0); n != capacity {
		t.Errorf("holds %d keys, expected %d", n, capacity)
	}
	for hash, expected := range active {
		e, found := table.Find(hash)
		if !found || *e.Value != expected {
			t.Fatalf("lost the key with value %d", expected)
		}
		e.Unlock()
	}
}

func TestExpiredSlotsAreUsedBeforeGrowing(t *testing.T) {
	table, random := New(1<<20, rankByValue), rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		storeValue(table, random.Uint64(), 0)
	}
	for i := range table.shards {
		if n := len(table.shards[i].sets); n > 1 {
			t.Fatalf("a shard grew to %d sets", n)
		}
	}
}

func TestDeleteAndSweep(t *testing.T) {
	table := New(0, rankByValue)
	table.Delete(9)
	for hash := range uint64(4) {
		storeValue(table, hash, int64(hash)+1)
	}
	table.Delete(0)
	table.Sweep(func(v *int64) bool { return *v != 2 })
	for hash, expected := range []int64{0, 0, 3, 4} {
		e, found := table.Get(uint64(hash), 0)
		if *e.Value != expected || found != (expected != 0) {
			t.Errorf("key %d: value %d, found %v", hash, *e.Value, found)
		}
		e.Unlock()
	}
}
