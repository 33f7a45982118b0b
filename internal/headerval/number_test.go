package headerval

import (
	"slices"
	"strconv"
	"testing"
	"time"
)

func TestNumbersThatShareASlotKeepTheirOwnText(t *testing.T) {
	first := Number(7)
	for _, n := range []int{7 + len(recent), 7, 0, 1 << 30} {
		if got := Number(n); !slices.Equal(got, []string{strconv.Itoa(n)}) || cap(got) != 1 {
			t.Errorf("%d: %q with room for %d", n, got, cap(got))
		}
	}
	if first[0] != "7" {
		t.Errorf("an earlier response's value became %q", first[0])
	}
}

func TestWaitRoundsUp(t *testing.T) {
	for d, want := range map[time.Duration]string{0: "0", 1: "1", time.Second: "1", time.Second + 1: "2", time.Hour: "3600"} {
		if got := Wait(d)[0]; got != want {
			t.Errorf("%v: %s, want %s", d, got, want)
		}
	}
}
