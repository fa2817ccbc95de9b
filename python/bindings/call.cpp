#include "call.hpp"

#include <nanobind/stl/string.h>

#include <array>
#include <memory>
#include <unordered_map>

#include "core/cuda/runtime.hpp"
#include "primitives/copy.hpp"

namespace plait::python {

using detail::fail;

/// An array library, as seen through one of its array types. It holds the library's adapter from
/// _exchange.py, and allocates results and GPU scratch memory as arrays of that library.
class Library final : public Allocator {
 public:
  Library(nb::handle type, nb::handle adapter)
      : type(nb::borrow(type)),
        adapter(nb::borrow(adapter)),
        empty(adapter.attr("empty")),
        table(exchange_table_of(adapter.attr("exchange_table")(type))) {
    for (const nb::handle probe : adapter.attr("eager_probes")) {
      eager_probes.emplace_back(probe[0], probe[1]);
    }
    for (int place = 0; place < 2; ++place)
      direct_empty_[place] = adapter.attr("direct_empty")[place];
  }

  Block allocate(const Request& request) override;
  void release(const Block& block) noexcept override;

  /// False if the library may be tracing or differentiating, which its adapter then looks into.
  bool is_eager() const {
    for (const auto& [probe, usual] : eager_probes) {
      const nb::object answer = nb::steal(PyObject_CallNoArgs(probe.ptr()));
      if (!answer.is_valid()) throw nb::python_error();
      if (!answer.is(usual)) return false;
    }
    return true;
  }

  nb::object type;
  nb::object adapter;
  /// The function that makes an array, or None if the library has no allocator to lend.
  nb::object empty;
  /// Pairs of a function and what it returns in plain eager mode.
  std::vector<std::pair<nb::object, nb::object>> eager_probes;
  /// PyTorch's C functions for DLPack, or null. They save several microseconds for each array.
  const ExchangeTable* table;

 private:
  /// Allocates by the adapter's `direct_empty`. It gives nothing if that fails, or takes another
  /// GPU.
  std::optional<Block> allocate_directly(const Request& request);

  std::array<nb::object, 2> direct_empty_;
  /// The library's object for each DType that has been allocated.
  std::array<nb::object, detail::num_dtypes> element_types_;
};

namespace {

nb::handle interned(const char* text) { return PyUnicode_InternFromString(text); }

/// Whether a tensor's values are just what its memory holds, with no gradient to lose.
bool is_plain_tensor(nb::handle tensor, DType dtype) {
  static const nb::handle is_neg = interned("is_neg");
  static const nb::handle is_conj = interned("is_conj");
  static const nb::handle requires_grad = interned("requires_grad");
  return tensor.attr(is_neg)().is(Py_False) &&
         (dtype < DType::float16 || tensor.attr(requires_grad).is(Py_False)) &&
         (dtype < DType::complex64 || tensor.attr(is_conj)().is(Py_False));
}

DType dtype_named(const char* operation, const char* argument, nb::handle name) {
  const auto text = nb::cast<std::string>(name);
  for (int number = 0; number < detail::num_dtypes; ++number) {
    if (text == name_of(static_cast<DType>(number))) return static_cast<DType>(number);
  }
  fail<TypeError>(operation, argument, " must have a numeric type that Plait knows, got ", text);
}

Dims dims_of(nb::handle values) {
  Dims dims;
  for (const nb::handle value : values) dims.push_back(nb::cast<int64_t>(value));
  return dims;
}

void* pointer_of(nb::handle address) {
  void* pointer = PyLong_AsVoidPtr(address.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return pointer;
}

std::string library_name(const Library& library) {
  return nb::cast<std::string>(library.adapter.attr("name"));
}

/// A member of plait._exchange. The module is kept, since an import costs as much as a small call.
nb::object exchange(const char* name) {
  static nb::handle module;  // the GIL guards it, and an import may release the GIL
  if (!module.is_valid()) module = nb::module_::import_("plait._exchange").release();
  return module.attr(name);
}

/// A block's tag is its Python array or, one byte on so that it is odd, its ManagedTensor.
void* tag_of(ManagedTensor* tensor) { return reinterpret_cast<char*>(tensor) + 1; }

ManagedTensor* managed_tensor_of(const Block& block) {
  if (reinterpret_cast<uintptr_t>(block.tag) % 2 == 0) return nullptr;
  return reinterpret_cast<ManagedTensor*>(static_cast<char*>(block.tag) - 1);
}

}  // namespace

nb::tuple tuple_of(const Dims& values) {
  nb::tuple tuple = nb::steal<nb::tuple>(PyTuple_New(values.size()));
  if (!tuple.is_valid()) throw nb::python_error();
  for (int i = 0; i < values.size(); ++i) {
    PyTuple_SetItem(tuple.ptr(), i, nb::int_(values[i]).release().ptr());
  }
  return tuple;
}

nb::object Call::ask(const char* argument, nb::handle function, nb::handle value) const {
  try {
    return function(value);
  } catch (const nb::python_error& error) {
    const nb::str text(error.value());
    if (error.matches(PyExc_TypeError)) fail<TypeError>(name_, argument, ' ', text.c_str());
    if (error.matches(PyExc_ValueError)) fail(name_, argument, ' ', text.c_str());
    throw;
  }
}

Library* Call::find_library(const char* argument, nb::handle array) const {
  static auto* const known =
      new std::unordered_map<PyObject*, std::unique_ptr<Library>>;  // outlives the interpreter
  const nb::handle type = array.type();
  if (const auto found = known->find(type.ptr()); found != known->end()) return found->second.get();
  const nb::object adapter = ask(argument, exchange("library_of"), array);
  if (adapter.is_none()) return nullptr;
  auto library = std::make_unique<Library>(type, adapter);
  return known->emplace(type.ptr(), std::move(library)).first->second.get();
}

bool Call::is_eager(const Library& library) {
  if (known_eager_ != &library && library.is_eager()) known_eager_ = &library;
  return known_eager_ == &library;
}

View Call::describe(const char* argument, const Library& library, nb::handle array) {
  if (library.table != nullptr && is_eager(library)) {
    nb::dlpack::dltensor tensor;
    if (library.table->describe(array.ptr(), &tensor) != 0) {
      PyErr_Clear();  // the adapter gives a clearer error
    } else if (const auto view = view_of(tensor); view && is_plain_tensor(array, view->dtype())) {
      return *view;
    }
  }
  return describe_in_python(argument, library, array);
}

View Call::describe_in_python(const char* argument, const Library& library, nb::handle array) {
  const nb::object answer =
      kept_.emplace_back(ask(argument, library.adapter.attr("describe"), array));
  if (PyCapsule_IsValid(answer.ptr(), "dltensor") != 0) {
    const void* tensor = PyCapsule_GetPointer(answer.ptr(), "dltensor");
    if (const auto view = view_of(*static_cast<const nb::dlpack::dltensor*>(tensor))) return *view;
    fail<TypeError>(name_, argument, " must have a numeric type that Plait knows, on a CPU or GPU");
  }
  const int device = nb::cast<int>(answer.attr("device"));
  return {static_cast<const void*>(pointer_of(answer.attr("address"))),
          dtype_named(name_, argument, answer.attr("dtype")), dims_of(answer.attr("shape")),
          dims_of(answer.attr("strides")), device < 0 ? Device::cpu() : Device::cuda(device)};
}

void Call::expect_like_first(const char* argument, const Library& library, Device device) const {
  if (device != device_) {
    fail(name_, argument, " must be on the same device as ", first_argument_, ", ", device_,
         ", got ", device);
  }
  if (!library.adapter.is(library_->adapter)) {
    fail<TypeError>(name_, argument, " must be a ", library_name(*library_), " array, as ",
                    first_argument_, " is, got a ", library_name(library), " array");
  }
}

View Call::input(const char* argument, nb::handle array) {
  Library* library = find_library(argument, array);
  if (library == nullptr) {
    fail<TypeError>(name_, argument, " must be a NumPy, PyTorch, CuPy or JAX array, got ",
                    nb::inst_name(array).c_str());
  }
  const View view = describe(argument, *library, array);
  if (library_ == nullptr) {
    first_argument_ = argument;
    library_ = library;
    device_ = view.device();
  }
  expect_like_first(argument, *library, view.device());
  return view;
}

View Call::writable(const char* argument, nb::handle array) {
  const size_t kept = kept_.size();
  const View view = input(argument, array);
  // A tensor that needed no help from Python is plain, and so writable if it has memory at all.
  if (kept_.size() > kept || view.data() == nullptr) {
    ask(argument, library_->adapter.attr("expect_writable"), array);
  }
  return {const_cast<void*>(view.data()), view.dtype(), view.shape(), view.strides(),
          view.device()};
}

void Call::wrote(nb::handle array) const { library_->adapter.attr("wrote")(array); }

View Call::small_input(const char* argument, nb::handle values) {
  Library* library = find_library(argument, values);
  if (library == nullptr) {
    const nb::object array = kept_.emplace_back(ask(argument, exchange("host_array"), values));
    return small_input(argument, array);
  }
  const View view = describe(argument, *library, values);
  if (view.device().is_cuda()) expect_like_first(argument, *library, view.device());
  return view;
}

std::optional<View> Call::optional_input(const char* argument, nb::handle array) {
  if (array.is_none()) return std::nullopt;
  return input(argument, array);
}

std::optional<View> Call::optional_small_input(const char* argument, nb::handle values) {
  if (values.is_none()) return std::nullopt;
  return small_input(argument, values);
}

std::optional<DType> Call::dtype(const char* argument, nb::handle dtype) const {
  if (dtype.is_none()) return std::nullopt;
  return dtype_named(name_, argument, ask(argument, exchange("dtype_name"), dtype));
}

Dims Call::integers(const char* argument, nb::handle values) const {
  if (PyLong_CheckExact(values.ptr())) return {integer(argument, values)};
  const bool is_plain = PyTuple_CheckExact(values.ptr()) || PyList_CheckExact(values.ptr());
  const nb::object listed =
      is_plain ? nb::borrow(values) : ask(argument, exchange("integers"), values);
  Dims dims;
  for (const nb::handle value : listed) {
    if (dims.size() == Dims::max_rank) {
      fail(name_, argument, " must have at most ", Dims::max_rank, " values, got ",
           nb::len(listed));
    }
    dims.push_back(integer(argument, value));
  }
  return dims;
}

int64_t Call::integer(const char* argument, nb::handle value) const {
  if (int64_t plain = 0; nb::try_cast(value, plain, false)) return plain;
  return nb::cast<int64_t>(ask(argument, exchange("integer"), value));
}

void Call::expect_constant(const char* argument, nb::handle value) const {
  if (PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr())) return;
  exchange("expect_constant")(nb::str("{}: {}").format(name_, argument), value);
}

double Call::real(const char* argument, nb::handle value) const {
  expect_constant(argument, value);
  const double number = PyFloat_AsDouble(value.ptr());
  if (PyErr_Occurred() == nullptr) return number;
  if (nb::python_error().matches(PyExc_OverflowError)) fail(name_, argument, " must fit float64");
  fail<TypeError>(name_, argument, " must be one real number, got ", nb::inst_name(value).c_str());
}

std::complex<double> Call::complex(const char* argument, nb::handle value) const {
  expect_constant(argument, value);
  if (!nb::isinstance<nb::str>(value)) {  // Python's complex() would parse it
    auto* const type = reinterpret_cast<PyObject*>(&PyComplex_Type);
    const nb::object number = nb::steal(PyObject_CallFunctionObjArgs(type, value.ptr(), nullptr));
    if (number.is_valid()) {
      return {PyComplex_RealAsDouble(number.ptr()), PyComplex_ImagAsDouble(number.ptr())};
    }
    if (nb::python_error().matches(PyExc_OverflowError)) fail(name_, argument, " must fit float64");
  }
  fail<TypeError>(name_, argument, " must be a number, got ", nb::inst_name(value).c_str());
}

std::vector<double> Call::reals(const char* argument, nb::handle values) const {
  std::vector<double> result;
  for (const nb::handle value : ask(argument, exchange("reals"), values)) {
    result.push_back(nb::cast<double>(value));
  }
  return result;
}

int Call::choice(const char* argument, nb::handle text,
                 std::initializer_list<const char*> names) const {
  std::string listed;
  for (int place = 0; const char* name : names) {
    if (nb::isinstance<nb::str>(text) && text.equal(nb::str(name))) return place;
    listed.append(place++ > 0 ? ", '" : "'").append(name).append("'");
  }
  fail(name_, argument, " must be one of ", listed, ", got ", nb::repr(text).c_str());
}

Context Call::context() {
  // Each input is checked for tracing, but a plan's method may have no input.
  if (!is_eager(*library_)) ask("this call", library_->adapter.attr("expect_eager"), nb::none());
  known_eager_ = nullptr;  // a plan may keep this Call, and run it again in another mode
  Context context = Context::cpu();
  if (device_.is_cuda()) {
    void* stream = nullptr;
    if (library_->table == nullptr) {
      stream = pointer_of(library_->adapter.attr("stream")(device_.index()));
    } else if (library_->table->current_stream(nb::device::cuda::value, device_.index(), &stream) !=
               0) {
      throw nb::python_error();
    }
    stream_ = static_cast<Stream>(stream);
    context = Context::cuda(device_.index(), stream_);
  }
  return library_->empty.is_none() ? context : context.with_allocator(*library_);
}

Origin Call::origin() const {
  return {library_, device_,
          device_.is_cuda() ? std::make_shared<StreamUses>(device_, stream_) : nullptr};
}

void Call::finish() const noexcept {
  if (uses_ != nullptr) uses_->record(stream_);
  if (library_->empty.is_none()) detail::cuda::synchronize_device(device_.index());
}

void Call::fail_for_memory() const {
  fail<MemoryError>(name_, "the scratch does not fit in the memory of ", Device::cpu());
}

nb::object Call::output(Array result) {
  if (const Block& block = result.block(); block.tag && !managed_tensor_of(block)) {
    return nb::borrow(static_cast<PyObject*>(block.tag));
  }
  const bool narrow =
      result.dtype() == DType::int64 && !nb::cast<bool>(library_->adapter.attr("has_int64")());
  run([&](const Context& context) {
    if (narrow) {
      using namespace detail;
      const Operation op(context, name_);
      Array narrowed = op.result(DType::int32, result.shape());
      if (!PLAIT_ON_DEVICE(narrow_integers, op, result.data<int64_t>(),
                           narrowed.mutable_data<int32_t>(), result.size())) {
        op.fail("the result needs int64, which JAX has only with jax_enable_x64");
      }
      result = std::move(narrowed);
    }
    context.synchronize();
  });
  return library_->adapter.attr("adopt")(export_array(std::move(result)));
}

std::optional<Block> Library::allocate_directly(const Request& request) {
  const nb::handle make = direct_empty_[request.device.is_cuda() ? 1 : 0];
  if (table == nullptr || make.is_none() || request.bytes == 0) return std::nullopt;
  nb::object& element = element_types_[static_cast<int>(request.dtype)];
  if (!element.is_valid()) element = adapter.attr("element_type")(name_of(request.dtype));
  const nb::tuple shape = tuple_of(request.shape);
  const nb::tuple strides = tuple_of(View::row_major_strides(request.shape));
  nb::object made = nb::steal(
      PyObject_CallFunctionObjArgs(make.ptr(), shape.ptr(), strides.ptr(), element.ptr(), nullptr));
  nb::dlpack::dltensor tensor;
  if (!made.is_valid() || table->describe(made.ptr(), &tensor) != 0) {
    PyErr_Clear();  // `empty` tries again, and raises the reason
    return std::nullopt;
  }
  if (request.device.is_cuda() && tensor.device.device_id != request.device.index()) {
    return std::nullopt;
  }
  return Block{static_cast<char*>(tensor.data) + tensor.byte_offset, request.bytes, request.device,
               request.stream, made.release().ptr()};
}

Block Library::allocate(const Request& request) {
  if (request.scratch && !request.device.is_cuda()) return default_allocator().allocate(request);
  // Scratch needs no Python object. If this fails, `empty` tries again, and raises the reason.
  if (request.scratch && table != nullptr) {
    if (ManagedTensor* made = allocate_bytes(*table, request.device, request.bytes)) {
      return {static_cast<char*>(made->tensor.data) + made->tensor.byte_offset, request.bytes,
              request.device, request.stream, tag_of(made)};
    }
  }
  const nb::gil_scoped_acquire locked;
  if (const auto block = allocate_directly(request)) return *block;
  try {
    nb::list shape;
    for (const int64_t extent : request.shape) shape.append(extent);
    const nb::object made = empty(shape, name_of(request.dtype),
                                  request.device.is_cuda() ? request.device.index() : -1);
    void* data = pointer_of(made[1]);
    return {data, request.bytes, request.device, request.stream,
            nb::object(made[0]).release().ptr()};
  } catch (const nb::python_error& error) {
    if (error.matches(PyExc_MemoryError)) throw std::bad_alloc();
    throw;
  }
}

void Library::release(const Block& block) noexcept {
  if (block.tag == nullptr) {
    default_allocator().release(block);
    return;
  }
  if (ManagedTensor* managed = managed_tensor_of(block)) {
    managed->deleter(managed);
    return;
  }
  const nb::gil_scoped_acquire locked;
  Py_DECREF(static_cast<PyObject*>(block.tag));
}

}  // namespace plait::python
