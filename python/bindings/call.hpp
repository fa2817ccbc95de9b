// One call from Python: it turns the arguments into C++ values, and the results into arrays of the
// caller's library. What differs between those libraries is in plait/_exchange.py. A binding reads:
//
//   Call call("name");
//   const View points = call.input("points", points_object);
//   return call.output(call.run([&](const Context& context) { return name(context, points); }));
#pragma once

#include <complex>
#include <memory>
#include <vector>

#include "dlpack.hpp"
#include "stream_uses.hpp"

namespace plait::python {

class Library;

/// The array library and device of the call that made a plan or an index, whose methods must use
/// the same. Declare it after the object's arrays: its destructor waits until streams have read
/// them.
struct Origin {
  Library* library = nullptr;
  Device device;
  /// Null on the CPU.
  std::shared_ptr<StreamUses> uses;
};

/// Converts the arguments and results of one call. Its errors name the operation and the argument.
class Call {
 public:
  explicit Call(const char* name) : name_(name) {}
  /// A call of an object's method. Its inputs must agree with `origin`, which errors call `owner`.
  Call(const char* name, const char* owner, const Origin& origin)
      : name_(name),
        first_argument_(owner),
        library_(origin.library),
        device_(origin.device),
        uses_(origin.uses.get()) {}
  /// The origin to keep in an object that `run` has just made.
  Origin origin() const;

  /// A view of an array. The first input decides the library and device of the call, and later
  /// ones must agree with it.
  View input(const char* argument, nb::handle array);
  std::optional<View> optional_input(const char* argument, nb::handle array);
  /// As input, for an array that the call writes to. Call `wrote` on it afterwards.
  View writable(const char* argument, nb::handle array);
  void wrote(nb::handle array) const;
  /// As input, but a list or any library's host array will do too.
  View small_input(const char* argument, nb::handle values);
  std::optional<View> optional_small_input(const char* argument, nb::handle values);

  /// An element type of NumPy or PyTorch, or nothing for None.
  std::optional<DType> dtype(const char* argument, nb::handle dtype) const;
  /// An integer or a sequence of them.
  Dims integers(const char* argument, nb::handle values) const;
  int64_t integer(const char* argument, nb::handle value) const;
  /// One number. A tensor is refused if reading it as a number would lose its derivative.
  double real(const char* argument, nb::handle value) const;
  std::complex<double> complex(const char* argument, nb::handle value) const;
  /// A number or a sequence of them.
  std::vector<double> reals(const char* argument, nb::handle values) const;
  /// The index of a string in `names`, which are listed in the order of the matching enum.
  int choice(const char* argument, nb::handle text, std::initializer_list<const char*> names) const;

  /// Calls work(context) without the GIL, on the library's current stream and allocator.
  /// The allocator lives for ever, so a plan may keep the arrays that it makes.
  template <class Work>
  auto run(const Work& work) {
    const Context ready = context();
    const nb::gil_scoped_release unlocked;
    const Finish finish(*this);
    try {
      return work(ready);
    } catch (const std::bad_alloc&) {
      fail_for_memory();
    }
  }

  /// A result of `run`, as an array of the call's library.
  nb::object output(Array result);
  nb::object output(std::optional<Array> result) {
    return result ? output(std::move(*result)) : nb::none();
  }
  /// A tuple of such arrays. The results are moved from.
  template <class... Results>
  nb::tuple outputs(Results&... results) {
    return nb::make_tuple(output(std::move(results))...);
  }

  const char* name() const { return name_; }

 private:
  /// Ends a GPU call, whether it returns or throws. It records the stream that a method used. It
  /// also waits for the work if the library does not share its stream with us, since that library
  /// could otherwise reuse an input's memory too early.
  class Finish {
   public:
    explicit Finish(const Call& call) : call_(call) {}
    Finish(const Finish&) = delete;
    Finish& operator=(const Finish&) = delete;
    ~Finish() {
      if (call_.device_.is_cuda()) call_.finish();
    }

   private:
    const Call& call_;
  };

  void finish() const noexcept;
  /// Arrays word their own errors, with their sizes. This is for the standard containers.
  [[noreturn]] void fail_for_memory() const;
  Library* find_library(const char* argument, nb::handle array) const;
  /// Library::is_eager, which is asked once for all the inputs of a run.
  bool is_eager(const Library& library);
  View describe(const char* argument, const Library& library, nb::handle array);
  View describe_in_python(const char* argument, const Library& library, nb::handle array);
  void expect_like_first(const char* argument, const Library& library, Device device) const;
  void expect_constant(const char* argument, nb::handle value) const;
  Context context();

  /// Calls a function of _exchange.py, and names the operation and argument in its errors.
  nb::object ask(const char* argument, nb::handle function, nb::handle value) const;

  const char* name_;
  const char* first_argument_ = nullptr;
  Library* library_ = nullptr;
  const Library* known_eager_ = nullptr;
  Device device_;
  /// The stream of the last `run`.
  Stream stream_ = nullptr;
  StreamUses* uses_ = nullptr;
  /// Copies and capsules that the views point into.
  std::vector<nb::object> kept_;
};

/// A shape or an index as a tuple of integers.
nb::tuple tuple_of(const Dims& values);

}  // namespace plait::python
