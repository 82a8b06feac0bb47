// What one warp's access costs: sectors, passes through the banks, and how lately it was cached.
#pragma once
#include <cmath>

#include "code.h"

#define COUNTS(X)                                                                                \
  X(slots) X(active) X(present) X(integer) X(doubles) X(special) X(waits) X(barriers) X(atomics) \
  X(requests) X(asked) X(sectors) X(lines) X(passes) X(phases) X(fresh) X(bursts) X(merged) \
  X(steered) X(idle)
#define AS_INDEX(name) name,
namespace n { enum { COUNTS(AS_INDEX) reuse, end = reuse + 20 }; }
using Counts = array<double, n::end>;  // reuse + k: sectors used again after under 2^k other lines

constexpr size_t SECTOR = 32, LINE = 128, BANKS = 32;
struct Access { size_t lane, address, size; };

template <class T> void keep_distinct(vector<T> &items) {
  sort(items.begin(), items.end());
  items.erase(unique(items.begin(), items.end()), items.end());
}

// A wide access is served in phases of fewer lanes, so that each phase moves one row of banks.
// In local memory, twice as many lanes fit if neighbours ask for the same address.
inline void count_banks(const vector<Access> &request, bool is_local, bool shares_words, Counts &counts) {
  size_t lanes = BANKS * 4 / max<size_t>(4, request[0].size), at[64] = {};
  for (auto &a : request) at[a.lane] = a.address;
  auto pairs_up = [&](size_t bit) {
    return all_of(request.begin(), request.end(),
                  [&](auto &a) { return !at[a.lane ^ bit] || at[a.lane ^ bit] == a.address; });
  };
  if (is_local && lanes < BANKS && (pairs_up(1) || pairs_up(2))) lanes *= 2;
  static vector<size_t> words;
  for (auto a = request.begin(); a != request.end(); words.clear()) {
    for (size_t phase = a->lane / lanes; a != request.end() && a->lane / lanes == phase; a++)
      for (size_t word = a->address / 4; word * 4 < a->address + a->size; word++) words.push_back(word);
    if (shares_words) keep_distinct(words);
    int banks[BANKS] = {};
    for (size_t word : words) banks[word % BANKS]++;
    counts[n::passes] += *max_element(banks, banks + BANKS), counts[n::phases]++;
  }
}

// For each sector that a request touches, a bit for each byte that it asks for.
inline map<size_t, uint32_t> sectors_of(const vector<Access> &request) {
  map<size_t, uint32_t> sectors;
  for (auto &a : request)
    for (size_t at = a.address, end = at + a.size, step; at < end; at += step) {
      step = min(end - at, SECTOR - at % SECTOR);
      sectors[at / SECTOR] |= ((1ul << step) - 1) << at % SECTOR;
    }
  return sectors;
}

// The lines that one work-group has used. A cache of any size can be judged from the number of
// other lines between two uses, which a Fenwick tree over the times of last use counts.
struct History {
  struct Line { size_t time = 0; unsigned sectors[2] = {}; };  // those read, and those written
  unordered_map<size_t, Line> lines;
  vector<int> tree{0};

  int up_to(size_t time) const { return time ? tree[time] + up_to(time & (time - 1)) : 0; }
  int use(Line &line) {
    int distance = lines.size() - up_to(line.time);
    for (size_t t = line.time; t && t < tree.size(); t += t & -t) tree[t]--;
    size_t now = line.time = tree.size();
    tree.push_back(1 + up_to(now - 1) - up_to(now & (now - 1)));
    return distance;
  }

  void count(const vector<Access> &request, bool writes, Counts &counts) {
    size_t last = -1, bucket = 0;
    for (auto [sector, bytes] : sectors_of(request)) {
      size_t number = sector * SECTOR / LINE, bit = 1 << sector % (LINE / SECTOR);
      Line &line = lines[number];
      if (exchange(last, number) != number) counts[n::lines]++, bucket = min(19, ilogb(use(line) + .5) + 1);
      counts[n::sectors]++, counts[n::asked] += __builtin_popcount(bytes);
      if ((line.sectors[writes] | line.sectors[1]) & bit) counts[n::reuse + bucket]++;
      else counts[n::fresh]++, counts[n::bursts] += !(line.sectors[writes] & 1 << (sector ^ 1) % 4);
      line.sectors[writes] |= bit;
    }
  }
};
