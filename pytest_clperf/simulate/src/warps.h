// An Oclgrind plugin that runs a work-group as a GPU does: each warp's lanes in step.
#pragma once
#include <oclgrind/Context.h>
#include <oclgrind/KernelInvocation.h>
#include <oclgrind/Memory.h>
#include <oclgrind/Plugin.h>
#include <oclgrind/WorkGroup.h>
#include <oclgrind/WorkItem.h>

#include "memory.h"

// A moment on the longest chain of dependent steps. The time of a cache miss is added later.
struct Time {
  double cycles = 0, misses = 0;
  double guess() const { return cycles + 400 * misses; }
  bool operator<(const Time &other) const { return guess() < other.guess(); }
  Time operator+(double more) const { return {cycles + more, misses}; }
};

struct Warp {
  vector<WorkItem *> items;
  vector<int> waits_at, active;  // each lane's next block; the lanes in the current block
  vector<int> parted;            // for each pair of lanes, the last branch that parted them
  int op = 0, end = 0, rounds = 0, branch = -1;  // `branch` is why some lanes are idle now
  vector<Time> ready;
  Time entered, issued, busy, front, stored[4];
  array<Time, 48> loads;  // a compiler keeps about 16 loads in flight, in up to 24 registers
  size_t load_count = 0, last_stored = 0;
};

struct Site { Place place; string kind; size_t buffer; };
inline bool operator<(const Site &a, const Site &b) {
  return tie(a.place, a.kind, a.buffer) < tie(b.place, b.kind, b.buffer);
}
struct Tally {
  map<Site, Counts> sites;
  map<size_t, double> atomics;  // turns taken at each 512 bytes, which one atomic unit serves
  History history;
  Time time;
};

struct Warps : Plugin {
  using Plugin::Plugin;
  enum Use { Read, Write, Atomic };
  const Code *code = nullptr;
  size_t width = 32, steps = 0, limit = 0, last_step = 0, lane = 0;
  function<void()> on_start;
  vector<pair<size_t, size_t>> extents;       // the lowest and highest address of each buffer
  set<size_t> constants;                      // buffers that are passed as `constant`
  const Op *current = nullptr;
  map<tuple<unsigned, Use, size_t>, vector<Access>> requests;  // by space, use and turn
  size_t turn = 0;
  Counts *accessed = nullptr;

  bool isThreadSafe() const override { return false; }
  void workItemBegin(const WorkItem *) override { if (on_start) exchange(on_start, nullptr)(); }
  void memoryLoad(const Memory *m, const WorkItem *, size_t at, size_t size) override { note(m, Read, at, size); }
  void memoryStore(const Memory *m, const WorkItem *, size_t at, size_t size, const uint8_t *) override { note(m, Write, at, size); }
  void memoryAtomicLoad(const Memory *m, const WorkItem *, AtomicOp, size_t at, size_t size) override { note(m, Atomic, at, size); }

  void note(const Memory *memory, Use use, size_t address, size_t size) {
    unsigned space = memory->getAddressSpace();
    bool is_valid = memory->isAddressValid(address, size);
    if (!is_valid && current->needed && use != Write)  // any other access is counted like the rest
      fail("bounds\n" + current->place.first + ":" + to_string(current->place.second));
    if (is_valid && space == AddrSpaceGlobal) {
      if (address >> 48 >= extents.size()) extents.resize((address >> 48) + 1, {-1, 0});
      auto &[low, high] = extents[address >> 48];
      low = min(low, address), high = max(high, address + size);
    }
    if (space == AddrSpacePrivate && current->array && !code->indexed.count(current->array)) return;
    if (current->name == "wait_group_events") {  // a copy by the whole group, an element a lane
      size_t k = turn++ / 2;
      return requests[{space, use, k / width}].push_back({k % width, address, size});
    }
    steps += size / 16;
    for (size_t at = address, step; at < address + size; at += step) {
      step = min<size_t>(address + size - at, space == AddrSpacePrivate ? 4 : current->width);
      // Lanes' private words are interleaved, in addresses that no buffer has.
      size_t own = ~0ul << 48 | ((at >> 32 << 24 | uint32_t(at)) / 4 * width + lane) * 4;
      requests[{space, use, current->is_image ? 0 : turn++}].push_back({lane, space ? at : own, step});
    }
  }

  Tally run(const KernelInvocation *launch, Size3 id, Size3 size) {
    last_step = steps + limit;
    WorkGroup group(launch, id, size);
    vector<Warp> warps((size.x * size.y * size.z + width - 1) / width);
    for (size_t k = 0; k < size.x * size.y * size.z; k++)
      warps[k / width].items.push_back(group.getWorkItem(Size3(k, size))), steps += 20;
    for (Warp &warp : warps) warp.waits_at.resize(warp.items.size()), warp.parted.resize(width * width), warp.ready.resize(code->ops.size());
    Tally tally;
    vector<Counts *> counts(code->ops.size());
    for (;;) {
      for (bool moved = true; exchange(moved, false);)
        for (Warp &warp : warps) moved |= advance(warp, &warp - warps.data(), tally, counts);
      for (Warp &warp : warps) tally.time = max({tally.time, warp.busy, warp.issued});
      if (!group.hasBarrier()) return tally;
      current = &code->ops[code->number.at(group.getCurrentBarrier())], turn = 0;
      group.clearBarrier();
      settle(0, warps[0].last_stored, tally);
      for (Warp &warp : warps) warp.entered = warp.issued = warp.busy = warp.front = tally.time + (current->price.latency + 2 * warps.size());
    }
  }

  // Runs a warp until it has used global memory, so that warps take turns in the cache.
  bool advance(Warp &warp, size_t index, Tally &tally, vector<Counts *> &counts) {
    for (bool moved = false;; moved = true) {
      if (warp.op == warp.end && !enter_block(warp)) return moved;
      if (warp.items[warp.active[0]]->getState() == WorkItem::BARRIER) return moved;
      const Op &op = *(current = &code->ops[warp.op]);
      if (op.runs)
        for (int each : warp.active) lane = each, turn = 0, warp.items[each]->step(), steps++;
      if (++steps > last_step) fail("limit");
      if (!counts[warp.op]) counts[warp.op] = &tally.sites[{op.place, "", 0}];
      Counts &c = *counts[warp.op];
      Time start = warp.entered, delay{op.price.latency};
      for (int input : op.inputs) start = max(start, warp.ready[input]);
      double slots = op.price.slots;
      bool uses_memory = !requests.empty();
      if (uses_memory) {
        auto [space, use, last] = requests.rbegin()->first;
        slots += requests.size();
        if (!op.restricted || use != Read) start = max(start, warp.stored[space]);
        if (use != Read) warp.stored[space] = start;
        size_t first = warp.load_count, room = warp.loads.size();
        warp.load_count += max<size_t>(3, requests.rbegin()->second[0].size / 2);
        delay = settle(index, warp.last_stored, tally);
        for (size_t k = first; k < warp.load_count; k++) start = max(start, warp.loads[k % room]);
        for (size_t k = first; k < warp.load_count; k++)
          warp.loads[k % room] = {start.cycles + delay.cycles, start.misses + delay.misses};
      }
      Time done = warp.ready[warp.op++] = {start.cycles + delay.cycles, start.misses + delay.misses};
      warp.busy = warp.busy + max({slots, 2 * op.price.integer, 8 * op.price.special});
      if (slots) warp.issued = max(warp.issued, start);
      (uses_memory ? *accessed : c)[n::waits] += max(slots, done.guess() - warp.front.guess());
      warp.front = max(warp.front, done);
      c[n::slots] += slots, c[n::active] += slots * warp.active.size(), c[n::present] += slots * warp.items.size();
      Counts &steering = warp.branch < 0 ? c : *counts[warp.branch];
      steering[n::steered] += slots * warp.items.size(), steering[n::idle] += slots * (warp.items.size() - warp.active.size());
      c[n::integer] += op.price.integer, c[n::doubles] += op.price.doubles, c[n::special] += op.price.special;
      c[n::barriers] += op.runs && warp.items[warp.active[0]]->getState() == WorkItem::BARRIER;
      if (uses_memory && op.spaces & 1 << AddrSpaceGlobal) return true;
    }
  }

  // A compiler orders a block's steps freely, but the next block waits until all have begun.
  bool enter_block(Warp &warp) {
    int none = code->blocks.size();
    for (int each : warp.active) {
      WorkItem *item = warp.items[each];
      warp.waits_at[each] = item->getState() == WorkItem::FINISHED ? none : code->number.at(item->getCurrentBlock());
    }
    auto is_apart = [&](int each) { return warp.waits_at[each] != warp.waits_at[warp.active[0]]; };
    if (any_of(warp.active.begin(), warp.active.end(), is_apart))
      for (int a : warp.active)
        for (int b : warp.active)
          if (warp.waits_at[a] != warp.waits_at[b]) warp.parted[a * width + b] = warp.end - 1;
    int block = *min_element(warp.waits_at.begin(), warp.waits_at.end());
    warp.active.clear(), warp.branch = -1;
    if (block == none) return false;
    for (size_t each = 0; each < warp.items.size(); each++)
      if (warp.waits_at[each] == block) warp.active.push_back(each);
    for (size_t each = 0; each < warp.items.size() && warp.branch < 0; each++)
      if (warp.waits_at[each] != block) warp.branch = warp.parted[warp.active[0] * width + each];
    bool is_unrolled = warp.end == code->blocks[block].end && ++warp.rounds % code->blocks[block].overlapped;
    if (is_unrolled) warp.entered = max(warp.entered, warp.ready[warp.end - 1] + -code->ops[warp.end - 1].price.latency);
    else warp.entered = warp.issued = warp.busy = max(warp.busy, warp.issued) + (warp.end ? code->ops[warp.end - 1].price.latency : 0);
    warp.op = code->blocks[block].first, warp.end = code->blocks[block].end;
    return true;
  }

  // Counts the requests of the current step, and says how long its result takes.
  Time settle(size_t warp, size_t &last_stored, Tally &tally) {
    Time delay;
    for (auto &[key, request] : exchange(requests, {})) {
      auto [space, use, ignored] = key;
      size_t buffer = space == AddrSpaceGlobal ? request.back().address >> 48 : 0;
      string kind = space == AddrSpaceLocal ? "local" : !space ? "private" : current->is_image ? "image"
                    : constants.count(buffer) ? "constant" : "global";
      Counts c{};
      c[n::requests] = 1, c[n::atomics] = use == Atomic ? request.size() : 0;
      map<size_t, int> same;
      if (kind == "constant" || use == Atomic) for (auto &a : request) same[a.address]++;
      // A compiler adds up a warp's values first, if it can tell that all go to one address.
      bool is_merged = !current->scatters && current->name.find("xchg") == string::npos;
      bool counts_lanes = kind == "local" && current->name.find("_inc") != string::npos;
      if (kind == "constant") c[n::passes] = 2 * same.size() - 1, c[n::phases] = 1;
      else if (kind == "image") c[n::passes] = c[n::phases] = width / 4;
      else count_banks(request, kind == "local", use != Atomic || is_merged || counts_lanes, c);
      if (!space) for (auto &a : request) a.address += warp << 40;
      if (kind != "local" && kind != "constant") tally.history.count(request, use != Read, c);
      c[n::passes] = max(c[n::passes], ceil(c[n::lines] / 4));
      // L1 joins a store to the one just before it, if both lie in the same few lines.
      size_t stored = use == Write && buffer && c[n::lines] <= 4 ? request[0].address / SECTOR : 0;
      if (exchange(last_stored, stored) == stored && stored) c[n::merged] = c[n::sectors];
      if (buffer) {
        map<size_t, int> turns;
        if (use == Atomic)
          for (auto [address, lanes] : same) turns[address / SECTOR] = max(turns[address / SECTOR], is_merged ? 1 : lanes);
        for (auto [sector, count] : turns) tally.atomics[sector / 16] += count;
      }
      Counts &total = tally.sites[{current->place, kind + (use == Read ? " load" : use == Write ? " store" : " atomic"), buffer}];
      for (size_t k = 0; k < c.size(); k++) total[k] += c[k];
      accessed = &total, delay.cycles += 2 * c[n::passes];
      if (use != Write && buffer && (c[n::fresh] || use == Atomic)) delay.misses = 1;
    }
    return delay + current->price.latency;
  }
};
