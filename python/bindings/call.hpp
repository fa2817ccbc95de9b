// Array exchange for one call from Python. What differs between array libraries is in
// plait/_exchange.py. A binding reads:
//
//   Call call("name");
//   const View points = call.input("points", points_object);
//   return call.output(call.run([&](const Context& context) { return name(context, points); }));
#pragma once

#include <memory>
#include <vector>

#include "dlpack.hpp"
#include "stream_uses.hpp"

namespace plait::python {

class Library;

/// The library and device of a call. An object that outlives the call keeps it for its methods,
/// and declares it after its arrays, so that it is destroyed before them.
struct Origin {
  Library* library = nullptr;
  Device device;
  /// Null on the CPU.
  std::shared_ptr<StreamUses> uses;
};

class Call {
 public:
  explicit Call(const char* name) : name_(name) {}
  /// For a method: inputs must agree with `origin`, which messages call `owner`.
  Call(const char* name, const char* owner, const Origin& origin)
      : name_(name),
        first_argument_(owner),
        library_(origin.library),
        device_(origin.device),
        uses_(origin.uses.get()) {}
  /// For the object that `run` has just made.
  Origin origin() const;

  /// The first input decides the library and device of the call. Later ones must agree with it.
  View input(const char* argument, nb::handle array);
  std::optional<View> optional_input(const char* argument, nb::handle array);
  /// As input, for an array that the call writes to. Call `wrote` on it afterwards.
  View writable(const char* argument, nb::handle array);
  void wrote(nb::handle array) const;
  /// As input, but a list or any library's host array will do too.
  View small_input(const char* argument, nb::handle values);
  std::optional<View> optional_small_input(const char* argument, nb::handle values);

  /// None, or a type of NumPy or PyTorch.
  std::optional<DType> dtype(const char* argument, nb::handle dtype) const;
  /// An integer or a sequence of them.
  Dims integers(const char* argument, nb::handle values) const;
  int64_t integer(const char* argument, nb::handle value) const;
  /// A number or a sequence of them.
  std::vector<double> reals(const char* argument, nb::handle values) const;
  /// The place of a string among `names`.
  int choice(const char* argument, nb::handle text, std::initializer_list<const char*> names) const;

  /// Calls work(context) without the GIL, on the library's current stream and allocator.
  /// The allocator lives for ever, so a plan may keep the arrays that it makes.
  template <class Work>
  auto run(const Work& work) {
    const Context ready = context();
    const nb::gil_scoped_release unlocked;
    const Finish finish(*this);
    return work(ready);
  }

  /// A result of `run`, as an array of the call's library.
  nb::object output(Array result);
  nb::object output(std::optional<Array> result) {
    return result ? output(std::move(*result)) : nb::none();
  }
  /// A tuple of them. The results are moved from.
  template <class... Results>
  nb::tuple outputs(Results&... results) {
    return nb::make_tuple(output(std::move(results))...);
  }

  const char* name() const { return name_; }

 private:
  /// Waits for the work, if the library does not share its stream: it could otherwise reuse an
  /// input's memory as soon as the call has returned or failed. It also records a method's stream.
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
  Library* find_library(const char* argument, nb::handle array) const;
  View describe(const char* argument, const Library& library, nb::handle array);
  View describe_in_python(const char* argument, const Library& library, nb::handle array);
  void expect_like_first(const char* argument, const Library& library, Device device) const;
  Context context();

  /// Calls a function of _exchange.py, and puts our names before its TypeError or ValueError.
  nb::object ask(const char* argument, nb::handle function, nb::handle value) const;

  const char* name_;
  const char* first_argument_ = nullptr;
  Library* library_ = nullptr;
  Device device_;
  /// The stream of the last `run`.
  Stream stream_ = nullptr;
  StreamUses* uses_ = nullptr;
  /// Copies and capsules that the views point into.
  std::vector<nb::object> kept_;
};

/// A member of plait._exchange.
nb::object exchange(const char* name);

}  // namespace plait::python
