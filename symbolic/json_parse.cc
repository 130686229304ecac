#include "symbolic/json_parse.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bitset>
#include <utility>

#include "base/error.h"
#include "base/file_kind.h"

namespace plait {
namespace {

using Json = nlohmann::json;
using Type = Json::value_t;

constexpr size_t kDeepestNesting = 64;

/// What a value means in a graph file.
enum Part {
  kIgnored,
  kText,
  kGraph,
  kNodes,
  kNode,
  kOp,
  kName,
  kOldestAttrs,
  kOlderAttrs,
  kAttrs,
  kAttr,
  kInputs,
  kHeads,
  kEntry,
  kControlDeps,
  kSubgraphs,
  kIndex,
  kGraphAttrs,
  kVersion,
  kNumpyShapes,
  kPartCount,
};

/// In `parent`, the value under `key` has this type and meaning. An empty key stands for any.
struct Production {
  Part parent;
  std::string_view key;
  Type type;
  Part part;
  bool is_required = false;
};

constexpr Production kGrammar[] = {
    {kEntry, "", Type::number_unsigned, kIndex},
    {kAttrs, "", Type::string, kAttr},
    {kOlderAttrs, "", Type::string, kAttr},
    {kOldestAttrs, "", Type::string, kAttr},
    {kInputs, "", Type::array, kEntry},
    {kHeads, "", Type::array, kEntry},
    {kNodes, "", Type::object, kNode},
    {kNode, "op", Type::string, kOp, true},
    {kNode, "name", Type::string, kName, true},
    {kNode, "inputs", Type::array, kInputs, true},
    {kNode, "attrs", Type::object, kAttrs},
    {kNode, "attr", Type::object, kOlderAttrs},
    {kNode, "param", Type::object, kOldestAttrs},
    {kNode, "control_deps", Type::array, kControlDeps},
    {kNode, "subgraphs", Type::array, kSubgraphs},
    {kControlDeps, "", Type::number_unsigned, kIndex},
    {kSubgraphs, "", Type::object, kGraph},
    {kText, "", Type::object, kGraph},
    {kGraph, "nodes", Type::array, kNodes, true},
    {kGraph, "heads", Type::array, kHeads, true},
    {kGraph, "attrs", Type::object, kGraphAttrs},
    {kGraphAttrs, "mxnet_version", Type::array, kVersion},
    {kGraphAttrs, "is_np_shape", Type::array, kNumpyShapes},
};

std::string Describe(Type type) {
  if (type == Type::number_unsigned) return "index";
  return type == Type::number_integer ? "negative number" : Json(type).type_name();
}

/// Takes the parser's events. With no tree built, a fault stops the reading where it occurs.
class GraphParser final : public Json::json_sax_t {
 public:
  GraphRecord Parse(std::string_view text) && {
    try {
      // As in MXNet, what follows the graph is not read.
      Json::sax_parse(text, this, Json::input_format_t::json, /*strict=*/false);
    } catch (const Error& error) {
      std::string place;
      auto draft = drafts_.begin();
      for (const Level& level : path_) {
        if (level.part == kNode) place += StrCat("node ", (draft++)->graph.nodes.size(), ": ");
      }
      Fail(place, error.what());
    }
    return std::move(graph());
  }

  bool null() override { return Skip(Type::null); }
  bool boolean(bool) override { return Skip(Type::boolean); }
  bool number_integer(int64_t) override { return Skip(Type::number_integer); }
  bool number_float(double, const std::string&) override { return Skip(Type::number_float); }
  bool binary(Json::binary_t&) override { return Skip(Type::binary); }
  bool start_object(size_t) override { return Open(Type::object); }
  bool start_array(size_t) override { return Open(Type::array); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }

  bool key(std::string& key) override {
    path_.back().key = key;
    return true;
  }

  bool number_unsigned(uint64_t number) override {
    Identify(Type::number_unsigned);
    const Level& parent = path_.back();
    if (parent.part == kEntry && parent.count == 1) entry_.node = number;
    if (parent.part == kEntry && parent.count == 2) entry_.output = number;
    if (parent.part == kControlDeps) node().control_deps.push_back(number);
    if (parent.part == kVersion) graph().version = std::min<uint64_t>(number, INT64_MAX);
    if (parent.part == kNumpyShapes) graph().has_numpy_shapes = number != 0;
    return true;
  }

  bool string(std::string& text) override {
    const Part part = Identify(Type::string);
    const Level& parent = path_.back();
    if (part == kOp) node().op = text;
    if (part == kName) node().name = text;
    if (part == kAttr)
      drafts_.back().attrs[kAttrs - parent.part].insert_or_assign(parent.key, text);
    return true;
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    // The message opens with the library's own code, and may end with megabytes of the file.
    std::string_view message = error.what();
    message.remove_prefix(message.find(' ') + 1);
    const bool ends_early = message.find("end of input") != std::string_view::npos ||
                            message.find("missing closing quote") != std::string_view::npos;
    Fail(message.substr(0, std::min<size_t>(message.find("; last read"), 200)),
         ends_early ? "; the file is cut off" : "");
  }

 private:
  /// An object or an array that is being read.
  struct Level {
    Part part;
    std::string key{};
    size_t count = 0;
    std::bitset<kPartCount> seen{};
  };

  /// A graph that is being read.
  struct Draft {
    GraphRecord graph;
    NodeRecord node;
    /// The node's attributes under each of the three keys, from the newest, which wins a clash.
    Attrs attrs[3];
  };

  GraphRecord& graph() { return drafts_.back().graph; }
  NodeRecord& node() { return drafts_.back().node; }
  bool IsAtSubgraph() const { return path_.size() > 1 && path_.end()[-2].part == kSubgraphs; }

  /// Counts the next value, and says what it means.
  Part Identify(Type type) {
    Level& parent = path_.back();
    ++parent.count;
    for (const Production& rule : kGrammar) {
      if (rule.parent != parent.part || !(rule.key.empty() || rule.key == parent.key)) continue;
      PLAIT_CHECK(type == rule.type, Subject(), " must be of type ", Describe(rule.type), ", got ",
                  Describe(type));
      parent.seen.set(rule.part);
      return rule.part;
    }
    return kIgnored;
  }

  /// The value that is being read, as an error names it.
  std::string Subject() const {
    const auto has_key = [](const Level& level) { return !level.key.empty(); };
    const auto keyed = std::find_if(path_.rbegin(), path_.rend(), has_key);
    if (keyed == path_.rend()) return "it is not an MXNet graph: the text";
    return StrCat(keyed == path_.rbegin() ? "" : "an item in ", '"', keyed->key, '"');
  }

  bool Skip(Type type) {
    Identify(type);
    return true;
  }

  bool Open(Type type) {
    PLAIT_CHECK(path_.size() <= kDeepestNesting, "it is nested more than ", kDeepestNesting,
                " levels deep");
    path_.push_back({Identify(type)});
    if (IsAtSubgraph()) drafts_.emplace_back();
    return true;
  }

  bool Close() {
    const Level& level = path_.back();
    if (level.part == kNode || level.part == kGraph) CheckComplete(level);
    if (level.part == kNode) EndNode();
    if (IsAtSubgraph()) EndSubgraph();
    if (level.part == kEntry) {
      PLAIT_CHECK(level.count == 2 || level.count == 3, Subject(),
                  " must be [node, output] or [node, output, version]");
      (path_.end()[-2].part == kHeads ? graph().heads : node().inputs).push_back(entry_);
    }
    path_.pop_back();
    return true;
  }

  static void CheckComplete(const Level& object) {
    for (const Production& rule : kGrammar) {
      PLAIT_CHECK(rule.parent != object.part || !rule.is_required || object.seen[rule.part],
                  object.part == kGraph ? "it is not an MXNet graph: \"" : "\"", rule.key,
                  "\" is missing");
    }
  }

  void EndNode() {
    for (Attrs& attrs : drafts_.back().attrs) {
      node().attrs.merge(attrs);
      attrs.clear();
    }
    graph().nodes.push_back(std::exchange(node(), {}));
  }

  void EndSubgraph() {
    GraphRecord subgraph = std::move(graph());
    drafts_.pop_back();
    node().subgraphs.push_back(std::move(subgraph));
  }

  std::vector<Level> path_{{kText}};
  /// The file's graph, and then any subgraphs that are open.
  std::vector<Draft> drafts_{1};
  EntryRecord entry_;
};

}  // namespace

GraphRecord ParseGraph(std::string_view text) {
  PLAIT_CHECK(!text.empty(), "it is empty");
  const std::string_view start = text.substr(0, kTellingBytes);
  const std::string_view kind = RecognizeFile(start);
  PLAIT_CHECK(kind.empty() || kind == RecognizeFile("{"),
              "it is not an MXNet graph: its first bytes are those of ", kind);
  return GraphParser().Parse(text);
}

}  // namespace plait
