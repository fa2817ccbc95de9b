// Bindings of the sparse formats and tensors. The arrays of a tensor belong to a Python object,
// plait.sparse._storage.Storage, and each call borrows them.
#include "sparse.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <utility>

#include "core/cuda/streams.hpp"
#include "primitives/copy.hpp"
#include "sparse/tensor/compare.hpp"
#include "sparse/tensor/tensor.hpp"
#include "sparse/tensor/values.hpp"
#include "subjects.hpp"

namespace plait::python {

using detail::sparse_ops::TensorAccess;
using nb::handle;
using sparse::Level;
using sparse::Tensor;
using sparse::TensorFormat;

namespace {

const TensorFormat& format_of(handle format) { return nb::cast<const TensorFormat&>(format); }

/// The fields of a Storage, in their order.
enum class Field : std::uint8_t { tensor_format, arrays, shapes, shape, index_type, dtype };

Dims dims_of(handle values) {
  Dims dims;
  for (const handle value : nb::cast<nb::tuple>(values)) dims.push_back(nb::cast<int64_t>(value));
  return dims;
}

bool is_named(handle name, DType dtype) {
  return PyUnicode_CompareWithASCIIString(nb::cast<nb::str>(name).ptr(), name_of(dtype)) == 0;
}

/// Sets the one number that a level's kind takes. That of a RANGE is 1 if it is compact.
void set_number(Level& level, int64_t number) {
  if (level.format == sparse::LevelFormat::structured) {
    level.count = number;
  } else if (level.format == sparse::LevelFormat::const_offset) {
    level.offset = number;
  } else if (level.format == sparse::LevelFormat::range && number == 1) {
    level.compact = true;
  } else {
    level.bits = static_cast<int>(std::min<int64_t>(number, INT32_MAX));
  }
}

/// Returns what set_number was given. Only one of these fields is ever set.
int64_t number_of(const Level& level) {
  return level.bits + level.count + level.offset + static_cast<int>(level.compact);
}

/// A format from the names of its dimensions and its levels. Each level is a tuple of the kind of
/// its expression, the dimension, the operand, the level format, the properties and the number.
TensorFormat make_format(handle dimensions, handle levels, const std::string& name) {
  std::vector<std::string> names;
  for (const handle dimension : dimensions) names.push_back(nb::cast<std::string>(dimension));
  std::vector<Level> made;
  for (const handle parts : levels) {
    Level& level = made.emplace_back();
    level.expression = {static_cast<sparse::Expression::Kind>(nb::cast<int>(parts[0])),
                        nb::cast<int>(parts[1]), nb::cast<int64_t>(parts[2])};
    level.format = static_cast<sparse::LevelFormat>(nb::cast<int>(parts[3]));
    for (const handle property : parts[4]) {
      level.properties.push_back(static_cast<sparse::LevelProperty>(nb::cast<int>(property)));
    }
    set_number(level, nb::cast<int64_t>(parts[5]));
  }
  return {names, made, name};
}

/// The dimensions and levels of a format, as make_format takes them.
nb::tuple parts_of(const TensorFormat& format) {
  nb::list names;
  for (const std::string& name : format.dimensions()) names.append(name);
  nb::list levels;
  for (const Level& level : format.levels()) {
    nb::list properties;
    for (const auto property : level.properties) properties.append(static_cast<int>(property));
    levels.append(nb::make_tuple(static_cast<int>(level.expression.kind),
                                 level.expression.dimension, level.expression.operand,
                                 static_cast<int>(level.format), properties, number_of(level)));
  }
  return nb::make_tuple(names, levels);
}

nb::tuple from_levels(handle format, handle shape, handle pos, handle crd, handle val,
                      bool validate) {
  Call call("Tensor.from_levels");
  const View values = call.input("val", val);
  const Dims extents = call.integers("shape", shape);
  const auto views_of = [&](const char* argument, handle arrays) {
    std::vector<View> views;
    for (const handle array : arrays)
      views.push_back(call.optional_input(argument, array).value_or(View()));
    return views;
  };
  const std::vector<View> positions = views_of("pos", pos);
  const std::vector<View> coordinates = views_of("crd", crd);
  const TensorFormat& levels = format_of(format);
  return storage_of(call, call.run([&](const Context& context) {
    return Tensor::from_levels(context, levels, extents, positions, coordinates, values, validate);
  }));
}

nb::tuple from_coo(handle coordinates, handle values, handle shape, handle duplicates,
                   bool validate) {
  Call call("Tensor.from_coo");
  const View rows = call.input("coordinates", coordinates);
  const View numbers = call.input("values", values);
  const Dims extents = call.integers("shape", shape);
  const auto which = static_cast<sparse::Duplicates>(
      call.choice("duplicates", duplicates, {"sum", "min", "max", "last"}));
  return storage_of(call, call.run([&](const Context& context) {
    return Tensor::from_coo(context, rows, numbers, extents, validate, which);
  }));
}

nb::tuple from_kernel_map(handle kernel_map, handle num_sources, bool validate) {
  Call call("Tensor.from_kernel_map");
  const View map = call.input("kernel_map", kernel_map);
  const int64_t sources = call.integer("num_sources", num_sources);
  return storage_of(call, call.run([&](const Context& context) {
    return Tensor::from_kernel_map(context, map, sources, validate);
  }));
}

nb::tuple from_neighbors(handle distances, handle indices, handle num_references, bool validate) {
  Call call("Tensor.from_neighbors");
  const View lengths = call.input("distances", distances);
  const View found = call.input("indices", indices);
  const int64_t references = call.integer("num_references", num_references);
  return storage_of(call, call.run([&](const Context& context) {
    return Tensor::from_neighbors(context, lengths, found, references, validate);
  }));
}

nb::tuple convert(handle tensor, handle format, handle index_type, handle dtype, bool drop_zeros,
                  bool validate) {
  Call call("Tensor.convert");
  const Tensor source = tensor_input(call, "the tensor", tensor);
  const sparse::ConvertOptions options{call.dtype("index_type", index_type),
                                       call.dtype("dtype", dtype), drop_zeros, validate};
  const TensorFormat& target = format_of(format);
  return storage_of(call, call.run([&](const Context& context) {
    return source.convert(context, target, options);
  }));
}

nb::object to_dense(handle tensor) {
  Call call("Tensor.to_dense");
  const Tensor source = tensor_input(call, "the tensor", tensor);
  return call.output(call.run([&](const Context& context) { return source.to_dense(context); }));
}

nb::object get_value(handle tensor, handle index) {
  Call call("Tensor.get_value");
  const Tensor source = tensor_input(call, "the tensor", tensor);
  const Dims place = call.integers("index", index);
  const std::optional<Array> value =
      call.run([&](const Context& context) { return source.get_value(context, place); });
  if (!value) return nb::none();
  const detail::sparse_ops::Number number = detail::sparse_ops::TypedColumn{
      detail::Column::packed(value->data(), value->dtype()), value->dtype()}[0];
  if (number.is_integer) return nb::int_(number.integer);
  if (value->dtype() < DType::complex64) return nb::float_(number.real);
  return nb::steal(PyComplex_FromDoubles(number.real, number.imaginary));
}

nb::tuple clone(handle tensor) {
  Call call("Tensor.clone");
  const Tensor source = tensor_input(call, "the tensor", tensor);
  return storage_of(call, call.run([&](const Context& context) { return source.clone(context); }));
}

void copy(handle tensor, handle other) {
  Call call("Tensor.copy_");
  Tensor target = tensor_input(call, "the tensor", tensor, true);
  const Tensor source = tensor_input(call, "other", other);
  call.run([&](const Context& context) { target.copy_(context, source); });
  for (const handle array : tensor.attr("arrays")) {
    if (!array.is_none()) call.wrote(array);
  }
}

/// An index array of no elements, in the library and on the device of `like`.
nb::object empty_like(handle like, const std::string& index_type) {
  Call call("Tensor");
  call.input("val", like);
  return call.output(call.run([&](const Context& context) {
    return Array::empty(context, index_type == "int32" ? DType::int32 : DType::int64, {0});
  }));
}

/// A packed copy of an array, in its own library.
nb::object copy_array(const std::string& operation, handle array) {
  Call call(operation.c_str());
  const View view = call.input("an array", array);
  return call.output(call.run([&](const Context& context) {
    const detail::Operation op(context, call.name());
    Array packed = op.result(view.dtype(), view.shape());
    if (view.size() > 0) {
      PLAIT_USING_SUBJECT(sparse_ops);
      PLAIT_ON_DEVICE(copy_strided, op, view, packed.mutable_data());
    }
    return packed;
  }));
}

/// Whether an array still holds the elements of its snapshot, which may belong to another library.
/// A stream that a CUDA graph is capturing cannot be waited for, so there the answer is None.
std::optional<bool> is_unchanged(const std::string& operation, handle array, handle snapshot) {
  Call call(operation.c_str());
  Call other(operation.c_str());
  const View now = call.input("a shared array", array);
  const View then = other.input("a shared array", snapshot);
  if (now.dtype() != then.dtype() || now.size() != then.size() || now.device() != then.device())
    return false;
  if (now.size() == 0) return true;
  return call.run([&](const Context& context) -> std::optional<bool> {
    PLAIT_USING_SUBJECT(sparse_ops);
    const Operation op(context, call.name());
    if (op.device().is_cuda() && cuda::is_capturing(op.name(), op.stream())) return {};
    const Packed first(op, now);
    const Packed second(op, then);
    return PLAIT_ON_DEVICE(equal_bytes, op, first.data(), second.data(),
                           now.size() * size_of(now.dtype()));
  });
}

/// Makes the checks that every operation makes of a tensor, for operations written in Python.
void expect_usable(const std::string& operation, handle storage) {
  Call call(operation.c_str());
  tensor_input(call, "the tensor", storage);
}

void bind_sparse(nb::module_& module) {
  nb::class_<TensorFormat>(module, "Format")
      .def_static("make", make_format, nb::kw_only(), argument("dimensions"), argument("levels"),
                  argument("name"))
      .def_static(
          "parse", [](const std::string& text) { return TensorFormat::parse(text); },
          nb::arg("text"))
      .def("parts", parts_of)
      .def("name", &TensorFormat::name)
      .def("text", &TensorFormat::to_string)
      .def(
          "equals", [](const TensorFormat& a, const TensorFormat& b) { return a == b; },
          nb::arg("other"))
      .def("is_identity", &TensorFormat::is_identity)
      .def("is_ordered", &TensorFormat::is_ordered)
      .def("is_unique", &TensorFormat::is_unique)
      .def(
          "level_extents",
          [](const TensorFormat& format, handle shape) {
            return tuple_of(detail::sparse_ops::level_extents(
                format, Call("TensorFormat").integers("shape", shape)));
          },
          argument("shape"))
      .def(
          "dim2lvl",
          [](const TensorFormat& format, handle indices, bool as_size) {
            return tuple_of(
                format.dim2lvl(Call("TensorFormat.dim2lvl").integers("indices", indices), as_size));
          },
          argument("indices"), nb::kw_only(), argument("as_size"))
      .def(
          "lvl2dim",
          [](const TensorFormat& format, handle indices) {
            return tuple_of(
                format.lvl2dim(Call("TensorFormat.lvl2dim").integers("indices", indices)));
          },
          argument("indices"));
  bind(
      module, "named_format",
      [](const std::string& name, handle arguments) {
        return detail::sparse_ops::named_format(
            name, Call(name.c_str()).integers("each argument", arguments));
      },
      "name", "arguments");
  bind(module, "sparse_empty_like", empty_like, "like", nb::kw_only(), "index_type");
  bind(module, "sparse_expect_usable", expect_usable, "operation", "storage");
  bind(module, "sparse_copy_array", copy_array, "operation", "array");
  bind(module, "sparse_is_unchanged", is_unchanged, "operation", "array", nb::kw_only(),
       "snapshot");
  bind(module, "sparse_from_levels", from_levels, nb::kw_only(), "format", "shape", "pos", "crd",
       "val", "validate");
  bind(module, "sparse_from_coo", from_coo, "coordinates", "values", nb::kw_only(), "shape",
       "duplicates", "validate");
  bind(module, "sparse_from_kernel_map", from_kernel_map, "kernel_map", nb::kw_only(),
       "num_sources", "validate");
  bind(module, "sparse_from_neighbors", from_neighbors, "distances", "indices", nb::kw_only(),
       "num_references", "validate");
  bind(module, "sparse_convert", convert, "tensor", nb::kw_only(), "format", "index_type", "dtype",
       "drop_zeros", "validate");
  bind(module, "sparse_to_dense", to_dense, "tensor");
  bind(module, "sparse_get_value", get_value, "tensor", "index");
  bind(module, "sparse_clone", clone, "tensor");
  bind(module, "sparse_copy", copy, nb::kw_only(), "target", "source");
}

const Subject subject(bind_sparse);

}  // namespace

nb::tuple storage_of(Call& call, Tensor tensor) {
  nb::list arrays;
  nb::list shapes;
  for (int array = 0; array <= TensorAccess::val(tensor); ++array) {
    shapes.append(tuple_of(TensorAccess::view(tensor, array).shape()));
    arrays.append(call.output(std::move(TensorAccess::owner(tensor, array))));
  }
  return nb::make_tuple(arrays, shapes, tuple_of(tensor.shape()), name_of(tensor.index_type()),
                        name_of(tensor.dtype()),
                        tensor.device().is_cuda() ? tensor.device().index() : -1);
}

bool is_numpy_array(handle object) {
  static handle type;  // the GIL guards it, and an import may release the GIL
  if (!type.is_valid()) type = nb::object(nb::module_::import_("numpy").attr("ndarray")).release();
  return object.type().is(type);
}

std::optional<View> flat_view(handle object) {
  nb::ndarray<nb::ro, nb::ndim<1>, nb::c_contig, nb::device::cpu> array;
  if (!nb::try_cast(object, array, false) ||
      reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() != 0) {
    return {};
  }
  auto size = static_cast<int64_t>(array.size());
  int64_t stride = 1;
  return view_of({const_cast<void*>(array.data()),
                  {nb::device::cpu::value, 0},
                  1,
                  array.dtype(),
                  &size,
                  &stride});
}

Tensor tensor_input(Call& call, const char* argument, handle storage, bool writable) {
  // A GPU is idle during this, and a lookup by name takes as long as reading an array's layout.
  static const handle native = PyUnicode_InternFromString("_native");
  const auto fields = nb::cast<nb::tuple>(storage);
  const auto field = [&](Field which) -> handle { return fields[static_cast<size_t>(which)]; };
  const auto arrays = nb::cast<nb::list>(field(Field::arrays));
  const auto shapes = nb::cast<nb::list>(field(Field::shapes));
  bool knows_numpy = false;  // whether the call has seen, and so accepts, a NumPy array
  const auto view_of_array = [&](handle object) {
    if (writable) return call.writable(argument, object);
    if (is_numpy_array(object) && std::exchange(knows_numpy, true)) {
      if (const auto flat = flat_view(object)) return *flat;
    }
    return call.input(argument, object);
  };
  const auto view_at = [&](int array) {
    const View view = view_of_array(arrays[array]);
    if (!view.is_contiguous() || view.shape() != dims_of(shapes[array])) {
      detail::fail(call.name(), "an array of ", argument, " was resized after the tensor was made");
    }
    return view;
  };
  const TensorFormat& format = format_of(field(Field::tensor_format).attr(native));
  const int val = 2 * format.num_levels();
  const View values = view_at(val);
  if (!is_named(field(Field::dtype), values.dtype())) {
    detail::fail(call.name(), "the values of ", argument, " became ", values.dtype(),
                 " after the tensor was made");
  }
  const DType index_type =
      is_named(field(Field::index_type), DType::int32) ? DType::int32 : DType::int64;
  Tensor result =
      TensorAccess::blank(format, dims_of(field(Field::shape)), index_type, values.device());
  TensorAccess::borrow(result, val, values);
  for (int at = 0; at < format.num_levels(); ++at) {
    const Level& level = format.levels()[at];
    if (level.has_pos())
      TensorAccess::borrow(result, TensorAccess::pos(at), view_at(TensorAccess::pos(at)));
    if (level.has_crd())
      TensorAccess::borrow(result, TensorAccess::crd(at), view_at(TensorAccess::crd(at)));
    const bool is_structured = level.format == sparse::LevelFormat::structured;
    if ((level.has_pos() && result.pos(at).dtype() != index_type) ||
        (is_structured && result.crd(at).dtype() != index_type)) {
      detail::fail(call.name(), argument,
                   " needs int64 indices, which JAX has only with jax_enable_x64");
    }
  }
  return result;
}

}  // namespace plait::python
