package multimatch_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/rules/internal/multimatch"
)

// A small alphabet makes literals overlap and contain each other.
func TestMatchesAgreeWithStringsPackage(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	generateText := func(minLength, maxLength int) string {
		text := make([]byte, minLength+random.IntN(maxLength-minLength+1))
		for i := range text {
			text[i] = "ab\x00\xff"[random.IntN(2+random.IntN(3))]
		}
		return string(text)
	}
	for range 3000 {
		literals, minLength := make([]multimatch.Literal[int], random.IntN(80)), random.IntN(9)
		for i := range literals {
			literals[i] = multimatch.Literal[int]{Text: generateText(minLength, 9), IsPrefix: random.IntN(3) == 0, Value: i}
		}
		texts := make([]string, random.IntN(4))
		for i := range texts {
			texts[i] = generateText(0, 60)
		}
		if len(texts) > 0 && len(literals) > 0 {
			texts[0] += literals[0].Text + generateText(0, 5)
		}
		var expected []int
		for _, literal := range literals {
			if slices.ContainsFunc(texts, func(text string) bool {
				return strings.HasPrefix(text, literal.Text) || !literal.IsPrefix && strings.Contains(text, literal.Text)
			}) {
				expected = append(expected, literal.Value)
			}
		}
		got := multimatch.New(literals).AppendMatches(nil, texts...)
		if slices.Sort(got); !slices.Equal(got, expected) {
			t.Fatalf("texts %q, literals %#v: got %v, expected %v", texts, literals, got, expected)
		}
	}
}
