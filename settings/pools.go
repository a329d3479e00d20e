package settings

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"gke-gpu-platform/catalog"
	"gke-gpu-platform/settings/internal/words"
)

var (
	// GKE takes 39 characters, and Pulumi appends 8.
	poolNamePattern    = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,29}[a-z0-9])?$`)
	reservationPattern = regexp.MustCompile(`^(projects/[a-z0-9-]+/reservations/)?[a-z][a-z0-9-]{0,62}$`)
	migPattern         = regexp.MustCompile(`^[0-9]g\.([0-9]+)gb$`)
)

// GKE mounts the GPU driver's libraries in /usr/local/nvidia/lib64, which newer CUDA images no longer search by themselves.
const libraryPathName, gkeLibraryPath = "LD_LIBRARY_PATH", "/usr/local/nvidia/lib64:/usr/local/cuda/lib64"

// systemDiskGB is how much of a node's boot disk the operating system and container images take.
const systemDiskGB = 100

func poolKey(pool, key string) string {
	if pool == MainPool {
		return key
	}
	return "pools." + pool + "." + key
}

// poolResolver checks one pool.
type poolResolver struct {
	*resolver
	given PoolConfig
	pool  Pool
}

func (p *poolResolver) key(name string) string { return poolKey(p.pool.Name, name) }

// resolvePools adds the GPU pools to the plan. A pool whose size is unknown after an error is left out, so later checks don't use a guess.
func (r *resolver) resolvePools() {
	if len(r.config.Pools) > maxPools {
		r.Fail("pools", "has %d pools; the limit is %d", len(r.config.Pools), maxPools)
		return
	}
	r.resolvePool(MainPool, r.config.PoolConfig)
	for _, name := range slices.Sorted(maps.Keys(r.config.Pools)) {
		switch {
		case name == MainPool || name == SystemPool:
			r.Fail("pools."+name, "the name is taken by a pool that the stack always has; choose another")
		case !poolNamePattern.MatchString(name):
			r.Fail("pools."+name, "%q is not a pool name: up to 31 letters, digits and hyphens, a letter first and no hyphen last", name)
		default:
			r.resolvePool(name, r.config.Pools[name])
		}
	}
	r.checkDefaultPool()
	r.resolveFallbacks()
	r.plan.Storage.FileCacheMiB = fileCacheMiB(r.plan.Pools)
	total := 0
	for _, pool := range r.plan.Pools {
		total += pool.MaxNodes
	}
	if total > maxTotalNodes {
		r.Fail("pools", "the pools' maxNodes add up to %d; the limit is %d", total, maxTotalNodes)
	}
}

// poolNames lists the pools that the config asks for, which are those whose maxNodes is not 0.
func (c *Config) poolNames() []string {
	names := append([]string{MainPool}, slices.Sorted(maps.Keys(c.Pools))...)
	return slices.DeleteFunc(names, c.leavesOut)
}

// pool returns the zero value for a name that the config lacks.
func (c *Config) pool(name string) PoolConfig {
	if name == MainPool {
		return c.PoolConfig
	}
	return c.Pools[name]
}

func (c *Config) leavesOut(pool string) bool {
	most := c.pool(pool).MaxNodes
	return most != nil && *most == 0
}

// everyPoolIsKnown is false when a pool is missing from the plan for problems of its own.
func (r *resolver) everyPoolIsKnown() bool {
	return len(r.plan.Pools) > 0 && len(r.plan.Pools) == len(r.config.poolNames())
}

func (r *resolver) checkDefaultPool() {
	switch name, others := r.config.DefaultPool, r.config.poolNames(); {
	case len(others) == 0:
		r.Fail(poolKey(name, "maxNodes"), "0 leaves the stack without a GPU pool; add one under pools first, or use paused to stop paying for GPUs")
	case r.config.leavesOut(name):
		r.Fail(poolKey(name, "maxNodes"), "0 leaves out pool %s, which takes the work that names no pool; set defaultPool to %s", name, words.OneOf(others))
	default:
		r.findPool("defaultPool", name)
	}
}

// findPool takes "" for the default pool, and refuses an unknown name. A pool that is missing from the plan for problems of its own gets no second message.
func (r *resolver) findPool(key, name string) *Pool {
	switch names := r.config.poolNames(); {
	case name == "":
		name = r.config.DefaultPool
	case r.config.leavesOut(name):
		r.Fail(key, "pool %s is left out, since %s is 0; name another pool, or remove the key", name, poolKey(name, "maxNodes"))
	case !slices.Contains(names, name) && len(names) > 0:
		r.Fail(key, "%q is not a GPU pool of this stack; %s", name, words.Suggest(name, names))
	}
	return r.plan.pool(name)
}

func (r *resolver) resolvePool(name string, given PoolConfig) {
	p := &poolResolver{resolver: r, given: given}
	p.pool.Name = name
	p.resolveNodeRange()
	if p.pool.MaxNodes == 0 {
		return
	}
	p.resolveCapacity()
	if !p.takeGPUsFromMachine() || !p.resolveGPU() {
		return
	}
	p.resolveSharing()
	hasMachine := p.resolveMachine()
	p.resolveZones()
	if !hasMachine {
		return
	}
	p.resolveDisk()
	p.pool.Labels = map[string]string{PoolLabel: name}
	p.pool.Placement = Placement{
		// Our label stays the same when the pool is replaced. Google's label keeps pods off the old pool while a new GPU type replaces it.
		NodeSelector:    map[string]string{PoolLabel: name, "cloud.google.com/gke-accelerator": p.pool.GPU.Name},
		ToleratedTaints: []string{GPUResource},
		Env:             map[string]string{libraryPathName: gkeLibraryPath},
	}
	if !r.Failed(p.key("maxNodes"), p.key("timeSharing"), p.key("migPartition")) {
		r.plan.Pools = append(r.plan.Pools, p.pool)
	}
}

func (p *poolResolver) resolveNodeRange() {
	p.pool.MinNodes, p.pool.MaxNodes = p.given.MinNodes, *p.given.MaxNodes
	if p.given.MinNodes > p.pool.MaxNodes && !p.Failed(p.key("maxNodes")) {
		p.Fail(p.key("minNodes"), "%d is more than maxNodes, %d; lower it or raise maxNodes", p.given.MinNodes, p.pool.MaxNodes)
	}
}

func (p *poolResolver) resolveCapacity() {
	spellings := map[string]Capacity{"ondemand": OnDemand, "spot": Spot, "reservation": Reserved, "reserved": Reserved}
	capacity, known := spellings[notInNames.ReplaceAllString(p.given.Capacity, "")]
	reservation := p.given.Reservation
	if reservation != "" && !p.GivenKeys[p.key("capacity")] {
		capacity = Reserved
	}
	switch {
	case !known:
		p.Fail(p.key("capacity"), "%q is not a kind of capacity; use on-demand, spot or reservation", p.given.Capacity)
	case capacity == Reserved && reservation == "":
		p.Fail(p.key("reservation"), "is not set, but capacity is reservation; give the reservation's name")
	case capacity != Reserved && reservation != "":
		p.Fail(p.key("reservation"), "%q would go unused, since capacity is %s; set capacity to reservation, or remove it", reservation, capacity)
	case capacity == Reserved && !reservationPattern.MatchString(reservation):
		p.Fail(p.key("reservation"), "%q is not a reservation; give NAME or projects/PROJECT/reservations/NAME", reservation)
	}
	p.pool.Capacity, p.pool.Reservation = capacity, reservation
}

func (p *poolResolver) resolveSharing() {
	gpu, size := p.pool.GPU, p.given.MIGPartition
	migSlices, memory := 1, float64(gpu.MemoryGiB)
	if size != "" {
		alternative := catalog.MIGSizesWithoutAutoscaling[size]
		switch migSlices = gpu.MIGSlices[size]; {
		case migSlices > 0:
			memory, _ = strconv.ParseFloat(migPattern.FindStringSubmatch(size)[1], 64)
		case gpu.MIGSlices[alternative] > 0:
			p.Fail(p.key("migPartition"), "%q is a size for which GKE's autoscaler adds no node; use %s, which has the same memory and comes two to a GPU", size, alternative)
		case gpu.MIGSlices == nil:
			p.Fail(p.key("migPartition"), "%q cannot be used: the catalog has no MIG sizes for %s; use timeSharing, or an A100 or larger", size, gpu.Name)
		default:
			p.Fail(p.key("migPartition"), "%q is not a MIG size of %s; use %s", size, gpu.Name, words.OneOf(slices.Sorted(maps.Keys(gpu.MIGSlices))))
		}
	}
	clients := max(p.given.TimeSharing, 1)
	p.pool.MIGPartition = size
	p.pool.UnitsPerNode = p.given.GPUCount * max(migSlices, 1) * clients
	p.pool.UnitMemoryGiB = memory / float64(clients)
	p.pool.MaxUnitsPerPod = p.pool.UnitsPerNode
	if clients > 1 {
		p.pool.TimeSharing = clients
	}
	// GKE gives a container one time share at most, and a CUDA process sees one MIG slice.
	if p.pool.shared() {
		p.pool.MaxUnitsPerPod = 1
	}
}

func (p Pool) shared() bool { return p.TimeSharing > 0 || p.MIGPartition != "" }

func (p *poolResolver) resolveDisk() {
	// The disk also needs room for a model that fills the GPUs, unless the machine has local SSDs to hold the model.
	modelGB := max(p.pool.GPU.MemoryGiB*p.given.GPUCount, 1)
	if p.pool.Machine.LocalSSDs > 0 {
		modelGB = 1
	}
	p.pool.DiskType = p.pool.GPU.DiskType
	p.pool.DiskSizeGB = cmp.Or(p.given.DiskSizeGB, systemDiskGB+25*ceilDiv(modelGB, 25))
}

// fileCacheMiB is the free space on the smallest pool's disk. The cache's size is set on the volume, which the pods of every pool share.
func fileCacheMiB(pools []Pool) int {
	var freeGB []int
	for _, pool := range pools {
		if ssds := pool.Machine.LocalSSDs; ssds > 0 {
			freeGB = append(freeGB, ssds*catalog.LocalSSDGiB/2)
		} else {
			freeGB = append(freeGB, max(pool.DiskSizeGB-systemDiskGB, pool.DiskSizeGB/10))
		}
	}
	if len(freeGB) == 0 {
		return 0
	}
	return slices.Min(freeGB) << 10
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
