#include "symbolic/numpy_shapes.h"

namespace plait {

const char* ShapeKey(const Node& node) {
  if (node.is_variable()) return node.notes.count("__shape__") != 0 ? "__shape__" : nullptr;
  const Operation& operation = *node.operation;
  const bool creates = operation.num_inputs() == 0 && operation.op().specialize == nullptr;
  return creates && operation.attrs().count("shape") != 0 ? "shape" : nullptr;
}

Shape StatedShape(const Node& node) {
  const char* key = ShapeKey(node);
  if (key == nullptr) return Shape::Unknown();
  const std::string& text = (node.is_variable() ? node.notes : node.operation->attrs()).at(key);
  Ints extents;
  const auto is_valid = [](int64_t extent) { return extent >= Shape::kUnknown; };
  PLAIT_CHECK(ParseAttr(text, extents) && std::all_of(extents.begin(), extents.end(), is_valid),
              node.is_variable() ? "variable '" : "node '", node.name, "' has a bad ", key, ", ",
              text);
  const bool is_literal =
      node.notes.count(kNumpyShapeNote) != 0 && text.find("None") == std::string::npos;
  return is_literal ? Shape(extents) : ZeroAsUnknown(extents);
}

}  // namespace plait
