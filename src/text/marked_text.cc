#include "text/marked_text.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace cairn {

MarkedText MarkedText::from_template(std::string text) {
  MarkedText marked = from_request(std::move(text));
  marked.mark(0, marked.size());
  return marked;
}

MarkedText MarkedText::from_request(std::string text) {
  MarkedText marked;
  marked.text_ = std::move(text);
  return marked;
}

bool MarkedText::is_template(std::size_t begin, std::size_t end) const {
  if (begin >= end) {
    return true;
  }
  const auto range = first_range_ending_after(begin);
  return range != template_ranges_.end() && range->begin <= begin && end <= range->end;
}

void MarkedText::attribute(std::size_t begin, Origin origin) {
  const auto first = std::ranges::upper_bound(spans_, begin, {}, &Span::end);
  const std::vector<Span> later(first, spans_.end());
  spans_.erase(first, spans_.end());
  for (const Span& span : later) {
    add_span({begin, span.begin, origin});
    add_span(span);
    begin = span.end;
  }
  add_span({begin, size(), origin});
}

void MarkedText::append(std::string_view text, bool from_template) {
  if (from_template) {
    mark(size(), size() + text.size());
  }
  text_ += text;
}

void MarkedText::append(const MarkedText& other, std::size_t begin, std::size_t end) {
  ensure(&other != this && begin <= end && end <= other.size(), "a range inside another text");
  for (auto range = other.first_range_ending_after(begin);
       range != other.template_ranges_.end() && range->begin < end; ++range) {
    mark(size() + std::max(range->begin, begin) - begin,
         size() + std::min(range->end, end) - begin);
  }
  for (auto span = std::ranges::upper_bound(other.spans_, begin, {}, &Span::end);
       span != other.spans_.end() && span->begin < end; ++span) {
    add_span({size() + std::max(span->begin, begin) - begin,
              size() + std::min(span->end, end) - begin, span->origin});
  }
  text_.append(other.text_, begin, end - begin);
}

MarkedText MarkedText::slice(std::size_t begin, std::size_t end) const {
  MarkedText part;
  part.append(*this, begin, end);
  return part;
}

void MarkedText::mark(std::size_t begin, std::size_t end) {
  if (begin == end) {
    return;
  }
  if (!template_ranges_.empty() && template_ranges_.back().end == begin) {
    template_ranges_.back().end = end;
  } else {
    template_ranges_.push_back({begin, end});
  }
}

void MarkedText::add_span(const Span& span) {
  if (span.begin >= span.end) {
    return;
  }
  if (!spans_.empty() && spans_.back().end == span.begin && spans_.back().origin == span.origin) {
    spans_.back().end = span.end;
  } else {
    spans_.push_back(span);
  }
}

std::vector<MarkedText::Range>::const_iterator MarkedText::first_range_ending_after(
    std::size_t position) const {
  return std::ranges::upper_bound(template_ranges_, position, {}, &Range::end);
}

}  // namespace cairn
