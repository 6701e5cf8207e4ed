package publisher

import "hash/maphash"

func mapSlice[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// filterSlice returns the matching items in a new slice.
func filterSlice[T any](items []T, matches func(T) bool) []T {
	var matching []T
	for _, item := range items {
		if matches(item) {
			matching = append(matching, item)
		}
	}
	return matching
}

// hashSet holds millions of items in a few bytes each.
type hashSet[T comparable] map[uint64]struct{}

var hashSeed = maphash.MakeSeed()

func (s hashSet[T]) add(item T) { s[maphash.Comparable(hashSeed, item)] = struct{}{} }

func (s hashSet[T]) contains(item T) bool {
	_, found := s[maphash.Comparable(hashSeed, item)]
	return found
}
