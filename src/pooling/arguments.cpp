// The checks of arguments that the pooling functions share.
#include "pooling/arguments.hpp"

namespace plait::detail::pooling {

int32_t checked_count(const Operation& op, const char* what, int64_t count) {
  if (count < 0 || count > INT32_MAX) {
    op.fail("the number of ", what, " must be from 0 to ", INT32_MAX, ", got ", count);
  }
  return static_cast<int32_t>(count);
}

RowNumbersArgument::RowNumbersArgument(const Operation& op, const char* name,
                                       const std::optional<View>& numbers, int64_t rows)
    : name_(name), numbers_{nullptr, checked_count(op, "rows", rows)} {
  if (!numbers) return;
  op.expect_index_type(name, numbers->dtype());
  op.expect_on_device(name, *numbers);
  packed_ = Packed(op, *numbers);
  given_ = {packed_.data(), numbers->dtype() == DType::int64};
  count_ = numbers->size();
  if (given_.wide) {
    narrowed_ = op.scratch<int32_t>(count_);
    PLAIT_ON_DEVICE(narrow_rows, op, static_cast<const int64_t*>(given_.data), narrowed_.data(),
                    count_);
  }
  numbers_.data = given_.wide ? narrowed_.data() : static_cast<const int32_t*>(given_.data);
}

void RowNumbersArgument::expect_distinct_rows(const Operation& op) const {
  if (count_ == 0) return;
  const int64_t place = PLAIT_ON_DEVICE(find_bad_place, op, numbers_, count_);
  if (place < 0) return;
  const int64_t row = given_.wide ? op.read(static_cast<const int64_t*>(given_.data) + place)
                                  : op.read(numbers_.data + place);
  if (row >= 0 && row < numbers_.limit) op.fail(name_, " must not name row ", row, " twice");
  op.fail(name_, " must name rows below ", numbers_.limit, ", but entry ", place, " is ", row);
}

}  // namespace plait::detail::pooling
