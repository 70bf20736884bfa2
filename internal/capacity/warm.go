package capacity

// WarmPodsToDelete returns the positions of the first warm pods of those sizes that together make up for the shortage.
// It passes over those that the short limit does not count.
func (s *Shortage) WarmPodsToDelete(sizes []Size) (positions []int) {
	missing := s.Shortfall()
	for position, size := range sizes {
		if missing.Sign() <= 0 {
			break
		}
		if frees := s.Limit.Of(size); !frees.IsZero() {
			positions = append(positions, position)
			missing = difference(missing, frees)
		}
	}
	return positions
}
