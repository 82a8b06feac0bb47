// Runs a sample of a launch's work-groups, and prints counts for the whole launch.
#pragma once
#include <random>

#include "warps.h"

inline string json(const Place &place) {
  string bytes;
  for (unsigned char c : place.first) bytes += (bytes.empty() ? "" : ",") + to_string(c);
  return "\"file\":[" + bytes + "],\"line\":" + to_string(place.second);
}

// The first and the last group stand for themselves. The others are drawn evenly from between
// them: a few if all do the same work, and more while their mean is uncertain.
struct Sample {
  const KernelInvocation *launch;
  Warps &warps;
  Size3 shape = launch->getNumGroups();
  size_t groups = shape.x * shape.y * shape.z, inner = groups - min<size_t>(groups, 2);
  map<Site, Counts> sums[2] = {};              // of the two ends, and of the others
  vector<array<double, 3>> chains[2] = {};     // work, and the longest chain's cycles and misses
  map<size_t, array<double, 3>> atomics = {};  // turns in the ends, turns in the others, groups
  map<size_t, double> shared = {};             // the part of a group's data that others also use
  double error = 0;

  Tally run(Size3 id) {
    Size3 size = launch->getLocalSize();
    for (int d = 0; d < 3; d++) size[d] = min(size[d], launch->getGlobalSize()[d] - id[d] * size[d]);
    return warps.run(launch, id, size);
  }

  History add(size_t index, bool is_inner) {
    Tally tally = run(Size3(index, shape));
    double work = 0;
    for (auto &[site, counts] : tally.sites) {
      for (size_t k = 0; k < counts.size(); k++) sums[is_inner][site][k] += counts[k];
      work += counts[n::slots] + 4 * (counts[n::passes] + counts[n::sectors]);
    }
    for (auto [unit, turns] : tally.atomics) atomics[unit][is_inner] += turns, atomics[unit][2]++;
    chains[is_inner].push_back({work, tally.time.cycles, tally.time.misses});
    return move(tally.history);
  }

  // For each buffer, the part of a group's data that the group `by` further on also uses.
  map<size_t, double> in_common(Size3 id, int d, size_t by, const History &own) {
    id[d] = (id[d] + by) % shape[d];
    History other = run(id).history;
    map<size_t, double> all, common;
    for (auto &[number, line] : own.lines) {
      unsigned mine = line.sectors[0] | line.sectors[1], *theirs = other.lines[number].sectors;
      all[number * LINE >> 48] += __builtin_popcount(mine);
      common[number * LINE >> 48] += __builtin_popcount(mine & (theirs[0] | theirs[1]));
    }
    for (auto &[buffer, part] : common) part /= all[buffer];
    return common;
  }

  // Data that a neighbour uses and a distant group does not is taken to serve at most eight
  // groups, as a sector of floats does when a column is read.
  void compare_neighbours(Size3 id, const History &own) {
    for (int d = 0; d < 3; d++) {
      if (shape[d] == 1) continue;
      map<size_t, double> far;
      for (auto [buffer, near] : in_common(id, d, id[d] ? shape[d] - 1 : 1, own)) {
        if (near > .875 && far.empty()) far = in_common(id, d, shape[d] / 2, own);
        if (near > .875) near = min(near, .875 + .125 * far[buffer]);
        shared[buffer] += (1 - shared[buffer]) * near * (1 - 1. / shape[d]);
      }
    }
  }

  void draw(size_t budget) {
    add(0, false);
    if (groups > 1) add(groups - 1, false);
    set<size_t> seen;
    mt19937_64 random(1);
    double sum = 0, squares = 0;
    for (size_t k = 0; seen.size() < inner; k++) {
      double spot = fmod(.37 + k * .6180339887498949 + (random() >> 11) * 0x1p-53 / 64, 1);
      size_t index = 1 + size_t(spot * inner), before = warps.steps;
      if (!seen.insert(index).second) continue;
      History history = add(index, true);
      if (!k && warps.steps - before < budget) compare_neighbours(Size3(index, shape), history);
      double work = chains[1].back()[0], count = seen.size();
      sum += work, squares += work * work;
      double ends = max(abs(work - chains[0][0][0]), abs(work - chains[0][1][0]));
      double variance = count > 1 ? (squares - sum * sum / count) / (count - 1) : ends * ends;
      error = sqrt(max(0., variance) / count * (1 - count / inner)) / (sum / count);
      bool is_enough = count >= 24 || (warps.steps > budget && (count >= 8 || warps.steps > 4 * budget));
      if (warps.steps > 25 * budget || (error < .01 && is_enough)) break;
    }
  }

  void print(ostream &out) {
    double weight = inner ? double(inner) / chains[1].size() : 0, hottest = 0;
    for (auto [unit, a] : atomics) hottest = max(hottest, a[0] + a[1] * (a[2] > 1 ? weight : 1));
    out << "\"groups\":" << groups << ",\"error\":" << error << ",\"steps\":" << warps.steps
        << ",\"hottest\":" << hottest << ",\"samples\":[";
    const char *comma = "";
    for (int is_inner : {0, 1})
      for (auto [work, cycles, misses] : chains[is_inner])
        out << exchange(comma, ",") << "[" << (is_inner ? weight : 1) << "," << work << "," << cycles << "," << misses << "]";
    for (auto &[site, counts] : sums[1])
      for (size_t k = 0; k < counts.size(); k++) sums[0][site][k] += weight * counts[k];
    out << "],\"sites\":[", comma = "";
    for (auto &[site, counts] : sums[0]) {
      auto [low, high] = site.buffer < warps.extents.size() ? warps.extents[site.buffer] : pair<size_t, size_t>();
      out << exchange(comma, ",") << "{" << json(site.place) << ",\"kind\":\"" << site.kind
          << "\",\"buffer\":" << site.buffer << ",\"extent\":" << high - min(low, high) << ",\"shared\":" << shared[site.buffer];
#define AS_JSON(name) out << ",\"" #name "\":" << counts[n::name];
      COUNTS(AS_JSON)
      for (int k = n::reuse; k < n::end; k++) out << (k == n::reuse ? ",\"reuse\":[" : ",") << counts[k];
      out << "]}";
    }
    out << "]";
  }
};
