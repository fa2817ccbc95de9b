// Parsing and printing the entries of Matrix Market and FROSTT files, in pieces on all threads.
#include "sparse/io/lines.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <vector>

#include "primitives/cpu/parallel.hpp"
#include "primitives/cpu/text_pieces.hpp"

namespace plait::detail::sparse_ops {
namespace {

constexpr int64_t piece_entries = 4096;

template <class... Parts>
[[noreturn]] void refuse(int64_t line, const Parts&... parts) {
  std::ostringstream out;
  ((out << "line " << line << ": ") << ... << parts);
  throw ValueError(out.str());
}

std::string quoted(std::string_view field) {
  std::string text(field.substr(0, 40));
  std::ranges::replace_if(text, [](char c) { return c < ' ' || c > '~'; }, '?');
  return "'" + text + "'";
}

/// Takes the first field off a line. It is empty at the line's end or at a comment. A # or % within
/// a field, as in "50%" or Windows' "1.#INF", does not begin a comment.
std::string_view next_field(std::string_view& line) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\r'; };
  size_t begin = 0;
  while (begin < line.size() && is_blank(line[begin])) ++begin;
  if (begin < line.size() && (line[begin] == '#' || line[begin] == '%')) return {};
  size_t end = begin;
  while (end < line.size() && !is_blank(line[end])) ++end;
  const std::string_view field(line.data() + begin, end - begin);
  line.remove_prefix(end);
  return field;
}

/// Calls visit(line, number) for each line that has a field, and returns the next line's number.
template <class Visit>
int64_t for_each_line(std::string_view text, int64_t number, const Visit& visit) {
  for (; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (std::string_view rest = line; !next_field(rest).empty()) visit(line, number);
  }
  return number;
}

/// Parses a field as one number, and returns an error unless the whole field is that number.
template <class T>
std::errc read_all(std::string_view field, T& value) {
  if (field.size() > 1 && field[0] == '+' && field[1] != '-') field.remove_prefix(1);
  const auto [end, error] = std::from_chars(field.data(), field.data() + field.size(), value);
  return end == field.data() + field.size() ? error : std::errc::invalid_argument;
}

double real_of(std::string_view field, int64_t line) {
  double value = 0;
  if (read_all(field, value) == std::errc{}) return value;
  std::string text(field);
  std::ranges::replace_if(text, [](char c) { return c == 'D' || c == 'd'; }, 'e');  // Fortran's
  long double wide = 0;
  if (read_all(text, value) == std::errc{}) return value;
  if (read_all(text, wide) != std::errc{}) {
    refuse(line, quoted(field), " is not a number",
           field.find(',') == field.npos ? "" : "; use a decimal point, and spaces between fields");
  }
  if (std::abs(wide) > 1) refuse(line, quoted(field), " is too large for float64");
  return static_cast<double>(wide);
}

/// Reads an integer, which may be written as a real number, as numpy.savetxt writes it.
int64_t whole_of(std::string_view field, int64_t line) {
  int64_t value = 0;
  if (read_all(field, value) == std::errc{}) return value;
  const double real = real_of(field, line);
  if (real != std::trunc(real)) refuse(line, quoted(field), " is not a whole number");
  if (std::abs(real) >= 0x1p53) refuse(line, quoted(field), " is too large to read exactly");
  return static_cast<int64_t>(real);
}

void parse_line(std::string_view line, int64_t number, const LineLayout& layout, int parts,
                int64_t* coordinates, void* value) {
  const int indices = layout.extents.size();
  int count = 0;
  for (std::string_view field; !(field = next_field(line)).empty(); ++count) {
    if (count < indices) {
      const int64_t index = whole_of(field, number);
      if (index < layout.base) {
        refuse(number, "indices count from ", layout.base, ", got ", index,
               index == 0 && layout.declared < 0 ? "; for this file, set the index base to 0" : "");
      }
      coordinates[count] = index - layout.base;
      if (coordinates[count] >= layout.extents[count]) {
        refuse(number, "the index ", index, " is outside the extent ", layout.extents[count]);
      }
    } else if (!layout.dtype && count == indices) {
      if (real_of(field, number) != 1) {
        refuse(number, "every value of a pattern is 1, got ", quoted(field),
               "; to keep the values, change pattern to real in the first line");
      }
    } else if (count >= indices + parts) {
      continue;
    } else if (layout.dtype == DType::int64) {
      *static_cast<int64_t*>(value) = whole_of(field, number);
    } else {
      static_cast<double*>(value)[count - indices] = real_of(field, number);
    }
  }
  if (count != indices + parts && (layout.dtype || count != indices + 1)) {
    refuse(number, "an entry has ", indices + parts, " fields, got ", count);
  }
}

template <class T>
void append(std::string& text, T number) {
  char digits[32];
  text.append(digits, std::to_chars(digits, std::end(digits), number).ptr).push_back(' ');
}

}  // namespace

ParsedLines parse_lines(const Operation& op, std::string_view text, const LineLayout& layout) {
  const auto pieces = cpu::text_pieces(text);
  const auto count = std::ssize(pieces);
  std::vector<int64_t> first_entry(count + 1, 0);
  std::vector<int64_t> first_line(count + 1, layout.first_line);
  cpu::parallel_tasks(op.threads(), count, [&](int64_t piece, int) {
    int64_t entries = 0;
    first_line[piece + 1] = for_each_line(pieces[piece], 0, [&](auto, int64_t) { ++entries; });
    first_entry[piece + 1] = entries;
  });
  for (int64_t piece = 0; piece < count; ++piece) {
    first_entry[piece + 1] += first_entry[piece];
    first_line[piece + 1] += first_line[piece];
  }

  const int64_t entries = first_entry[count];
  const int indices = layout.extents.size();
  const int parts = layout.dtype ? size_of(*layout.dtype) / 8 : 0;
  ParsedLines result{op.result(DType::int64, {entries, indices}), {}};
  if (layout.dtype) result.values = op.result(*layout.dtype, {entries});
  auto* coordinates = result.coordinates.mutable_data<int64_t>();
  auto* values = static_cast<char*>(result.values ? result.values->mutable_data() : nullptr);
  cpu::parallel_tasks(op.threads(), count, [&](int64_t piece, int) {
    int64_t entry = first_entry[piece];
    for_each_line(pieces[piece], first_line[piece], [&](std::string_view line, int64_t number) {
      if (entry == layout.declared) {
        refuse(number, "the header declares ", layout.declared, " entries, but there are ",
               entries);
      }
      parse_line(line, number, layout, parts, coordinates + entry * indices,
                 values + entry * parts * 8);
      ++entry;
    });
  });
  if (entries < layout.declared) {
    refuse(first_line[count] - 1, "truncated: the file ends after ", entries, " of its ",
           layout.declared, " entries");
  }
  return result;
}

std::string format_lines(const Operation& op, const View& coordinates, const View& values) {
  const int64_t entries = values.size();
  const int64_t indices = coordinates.shape()[1];
  const int parts = size_of(values.dtype()) / 8;
  std::vector<std::string> pieces(ceil_div(entries, piece_entries));
  cpu::parallel_tasks(op.threads(), std::ssize(pieces), [&](int64_t piece, int) {
    std::string text;
    const int64_t end = std::min(entries, (piece + 1) * piece_entries);
    for (int64_t entry = piece * piece_entries; entry < end; ++entry) {
      const int64_t* index = coordinates.data<int64_t>() + entry * indices;
      for (int64_t axis = 0; axis < indices; ++axis) append(text, index[axis] + 1);
      for (int64_t part = entry * parts; part < (entry + 1) * parts; ++part) {
        if (values.dtype() == DType::int64) {
          append(text, values.data<int64_t>()[part]);
        } else {
          append(text, static_cast<const double*>(values.data())[part]);
        }
      }
      text.back() = '\n';
    }
    pieces[piece] = std::move(text);
  });
  std::string text;
  for (const std::string& piece : pieces) text += piece;
  return text;
}

}  // namespace plait::detail::sparse_ops
