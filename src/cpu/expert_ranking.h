#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace cairn {

// Orders all layers' experts by heat: the share of recent tokens that used them. A step counts for
// one token at most, and a long one for far less, since it needs nearly every expert and says
// little about the next answer. So a prompt cannot flush what decoding uses. Nothing here allocates
// after the constructor.
class ExpertRanking {
 public:
  enum class Place { kOnDisk, kKept, kInUse };

  // All start on disk.
  ExpertRanking(std::size_t experts, std::size_t layers);

  // A logarithm, good only for comparing. It is minus infinity before the first use.
  double heat(std::size_t expert) const { return entries_[expert].heat; }
  Place place(std::size_t expert) const { return entries_[expert].place; }
  std::size_t count(Place place) const { return ranks_of(place).size(); }
  std::optional<std::size_t> coldest_kept() const;
  // The heat of the `rank`th hottest on disk, counting from 1, or of the last if there are fewer.
  double heat_on_disk(std::size_t rank) const;

  void move(std::size_t expert, Place place);
  // Once for each layer that a step of `rows` rows runs.
  void age(std::size_t rows);
  void count_use(std::size_t expert, std::size_t visits, std::size_t rows);

 private:
  struct Entry {
    double heat;
    Place place;
  };
  using Ranks = std::set<std::pair<double, std::size_t>>;

  const Ranks& ranks_of(Place place) const { return ranks_[static_cast<std::size_t>(place)]; }
  void replace(std::size_t expert, Entry entry);

  std::size_t layers_;
  // In half-lives. New uses weigh ever more, so that old ones need no decay.
  double now_ = 0;
  std::vector<Entry> entries_;
  std::array<Ranks, 3> ranks_;  // By Place.
};

}  // namespace cairn
