package gateway

import "sync"

// owner is whom a share of a budget is counted against. The model is empty until the request's body has been read.
type owner struct{ caller, model string }

// budget is a limit that all requests share, of which no caller and no model can take all. A caller may have as much
// as it leaves free, which alone is a half. A model may have three times what it leaves free, which is three quarters.
type budget struct {
	limit int

	mutex             sync.Mutex
	used              int
	byCaller, byModel map[string]int
}

func newBudget(limit int) *budget {
	return &budget{limit: limit, byCaller: map[string]int{}, byModel: map[string]int{}}
}

// take changes nothing if it returns false.
func (b *budget) take(who owner, amount int) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	free := b.limit - b.used - amount
	if b.byCaller[who.caller]+amount > free || who.model != "" && b.byModel[who.model]+amount > 3*free {
		return false
	}
	b.add(who, amount)
	return true
}

func (b *budget) giveBack(who owner, amount int) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.add(who, -amount)
}

func (b *budget) add(who owner, amount int) {
	b.used += amount
	b.byModel[who.model] += amount
	if b.byCaller[who.caller] += amount; b.byCaller[who.caller] == 0 {
		delete(b.byCaller, who.caller)
	}
}

func (b *budget) inUse() int {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.used
}
