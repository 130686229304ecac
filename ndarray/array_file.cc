#include "ndarray/array_file.h"

#include <cstring>

#include "base/file.h"
#include "base/file_kind.h"
#include "ndarray/invoke.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "array files are little-endian");

namespace plait {
namespace {

constexpr uint64_t kListMagic = 0x112;
// The first word of a record. Any other value is the rank, in the oldest layout.
constexpr uint32_t kLayoutV1 = 0xF993FAC8;
constexpr uint32_t kLayoutV2 = 0xF993FAC9;
constexpr uint32_t kLayoutV3 = 0xF993FACA;
constexpr int64_t kHighestRank = 64;
constexpr int32_t kNoStorage = -1;

enum WidenedCode : int32_t { kInt16Code = 8, kUint16Code, kUint32Code, kUint64Code };

template <typename T>
void Put(AtomicFile& file, T value) {
  file.Write(&value, sizeof(value));
}

void Put(AtomicFile& file, const Shape& shape) {
  Put<int32_t>(file, shape.rank());
  for (const int64_t extent : shape) Put(file, extent);
}

void PutDescription(AtomicFile& file, const Shape& shape, DType dtype) {
  Put(file, shape);
  Put<int32_t>(file, Device::kCpu);
  Put<int32_t>(file, 0);
  Put(file, static_cast<int32_t>(dtype));
}

void PutElements(AtomicFile& file, const NDArray& array) {
  array.Read([&](const Tensor& tensor) { file.Write(tensor.address, tensor.nbytes()); });
}

void PutArray(AtomicFile& file, const NDArray& array, uint32_t layout) {
  Put(file, layout);
  Put(file, Storage::kDense);
  PutDescription(file, array.shape(), array.dtype());
  PutElements(file, array);
}

void PutArray(AtomicFile& file, const SparseArray& array) {
  NDArrays indexes = {array.indices};
  if (array.storage == Storage::kCsr) indexes = {array.indptr, array.indices};
  Put(file, kLayoutV2);
  Put(file, array.storage);
  Put(file, array.data.shape());
  PutDescription(file, array.shape, array.data.dtype());
  for (const NDArray& index : indexes) {
    Put(file, static_cast<int32_t>(index.dtype()));
    Put(file, index.shape());
  }
  PutElements(file, array.data);
  for (const NDArray& index : indexes) PutElements(file, index);
}

/// Spreads the `Stored` values at the start of the tensor's memory over all of it, as `Wide`.
template <typename Stored, typename Wide>
void Widen(const Tensor& tensor) {
  for (int64_t i = tensor.shape.size(); i-- > 0;) {
    Stored value;
    std::memcpy(&value, tensor.data<char>() + i * sizeof(Stored), sizeof(Stored));
    if constexpr (sizeof(Stored) == sizeof(Wide)) {
      PLAIT_CHECK(static_cast<Wide>(value) >= 0, "the uint64 value ", value,
                  " does not fit int64, which Plait holds it in");
    }
    tensor.data<Wide>()[i] = static_cast<Wide>(value);
  }
}

/// Makes the bytes that were read into a tensor valid elements of its dtype.
void Decode(int32_t code, const Tensor& tensor) {
  if (code == kInt16Code) Widen<int16_t, int32_t>(tensor);
  if (code == kUint16Code) Widen<uint16_t, int32_t>(tensor);
  if (code == kUint32Code) Widen<uint32_t, int64_t>(tensor);
  if (code == kUint64Code) Widen<uint64_t, int64_t>(tensor);
  if (tensor.dtype == DType::kBool) {
    auto* bytes = tensor.data<uint8_t>();
    std::transform(bytes, bytes + tensor.nbytes(), bytes, [](uint8_t byte) { return byte != 0; });
  }
}

/// Checks every count against the bytes that are left, before anything is allocated for it.
class Reader {
 public:
  explicit Reader(std::istream& stream)
      : stream_(stream), size_(stream.seekg(0, std::ios::end).tellg()) {
    stream_.seekg(0);
  }

  ArrayList ReadList() {
    PLAIT_CHECK(size_ >= 0, "it is not a regular file");
    PLAIT_CHECK(size_ > 0, "the file is empty");
    ReadMagic();
    Get<uint64_t>();  // Reserved.

    ArrayList list;
    const auto count = Get<uint64_t>();
    Need(count, sizeof(uint32_t));
    for (uint64_t i = 0; i < count; ++i) {
      place_ = StrCat("array ", i + 1, " of ", count);
      ReadArray(list);
    }
    place_ = "the names";
    const auto names = Get<uint64_t>();
    PLAIT_CHECK(names == 0 || names == count, "there are ", names, " names for ", count, " arrays");
    for (uint64_t i = 0; i < names; ++i) {
      const auto length = Get<uint64_t>();
      Need(length, 1);
      Get(list.names.emplace_back(length, '\0').data(), static_cast<int64_t>(length));
    }
    return list;
  }

  std::string Place() const { return StrCat(place_, ", byte ", offset_); }

 private:
  void ReadMagic() {
    std::string start(std::min<int64_t>(size_, kTellingBytes), '\0');
    stream_.read(start.data(), static_cast<int64_t>(start.size())).seekg(0);
    // A file that ends within the magic number is cut off rather than foreign.
    if (std::memcmp(start.data(), &kListMagic, std::min(start.size(), sizeof(kListMagic))) != 0) {
      const std::string_view kind = RecognizeFile(start);
      Fail("it is not an MXNet array file", kind.empty() ? "" : ": its first bytes are those of ",
           kind);
    }
    Get<uint64_t>();
  }

  void ReadArray(ArrayList& list) {
    const auto layout = Get<uint32_t>();
    const int32_t storage = layout == kLayoutV2 || layout == kLayoutV3 ? Get<int32_t>() : 0;
    PLAIT_CHECK(storage >= kNoStorage && storage <= static_cast<int32_t>(Storage::kCsr),
                "the storage type ", storage, " is impossible");
    if (storage > 0) list.sparse.emplace(list.arrays.size(), ReadSparse(Storage{storage}));
    list.arrays.push_back(storage > 0 ? NDArray() : ReadDense(layout));
  }

  NDArray ReadDense(uint32_t layout) {
    const bool oldest = layout < kLayoutV1 || layout > kLayoutV3;
    const Shape shape = oldest ? ReadExtents<uint32_t>(layout) : ReadShape();
    const bool is_open = std::count(shape.begin(), shape.end(), Shape::kUnknown) > 0;
    if (layout == kLayoutV3 ? !shape.has_rank() || is_open : shape.rank() == 0) return {};
    Get<uint64_t>();  // The device that it was saved from.
    return ReadElements(shape, Get<int32_t>());
  }

  SparseArray ReadSparse(Storage storage) {
    const Shape stored = ReadShape();
    SparseArray array{storage, ReadShape(), {}, {}, {}};
    Get<uint64_t>();  // The device.
    const auto code = Get<int32_t>();
    std::vector<std::pair<int32_t, Shape>> indexes(storage == Storage::kCsr ? 2 : 1);
    for (auto& [index_code, shape] : indexes) {
      index_code = Get<int32_t>();
      shape = ReadShape();
    }
    array.data = ReadElements(stored, code);
    if (storage == Storage::kCsr) array.indptr = ReadIndex(indexes[0].second, indexes[0].first);
    array.indices = ReadIndex(indexes.back().second, indexes.back().first);
    CheckFormat(array);
    return array;
  }

  NDArray ReadIndex(const Shape& shape, int32_t code) {
    const NDArray index = ReadElements(shape, code);
    PLAIT_CHECK(Contains(kIntegers, index.dtype()),
                "the indices of a sparse array must be integers, got ", index.dtype());
    return index.dtype() == DType::kInt64 ? index : CopyTo(index, DType::kInt64, Device());
  }

  Shape ReadShape() { return ReadExtents<int64_t>(Get<int32_t>()); }

  template <typename Extent>
  Shape ReadExtents(int64_t rank) {
    PLAIT_CHECK(rank >= -1 && rank <= kHighestRank, "the rank ", rank, " is impossible");
    Shape shape = rank < 0 ? Shape::Unknown() : Shape();
    for (int axis = 0; axis < rank; ++axis) shape.push_back(Get<Extent>());
    return shape;
  }

  NDArray ReadElements(const Shape& shape, int32_t code) {
    const DType dtype = DTypeOnLoading(code).value_or(DType::kUnknown);
    PLAIT_CHECK(dtype != DType::kUnknown, "the dtype code ", code, " is not supported");
    PLAIT_CHECK(shape.has_rank(), "part of a sparse array has no shape");
    const bool is_doubled = code >= kInt16Code && code <= kUint32Code;
    const int64_t stored_bytes = CountBytes(shape, dtype) / (is_doubled ? 2 : 1);
    Need(stored_bytes, 1);
    NDArray array = NDArray::Empty(shape, dtype);
    const Tensor tensor = array.tensor();
    Get(tensor.address, stored_bytes);
    Decode(code, tensor);
    return array;
  }

  void Need(uint64_t count, uint64_t bytes_each) const {
    const auto left = static_cast<uint64_t>(size_ - offset_);
    PLAIT_CHECK(count <= left / bytes_each,
                "the file is cut off or damaged: it declares more than the ", left,
                " bytes that are left");
  }

  void Get(void* to, int64_t bytes) {
    Need(bytes, 1);
    PLAIT_CHECK(stream_.read(static_cast<char*>(to), bytes), "reading failed");
    offset_ += bytes;
  }

  template <typename T>
  T Get() {
    T value;
    Get(&value, sizeof(value));
    return value;
  }

  std::istream& stream_;
  const int64_t size_;
  int64_t offset_ = 0;
  std::string place_ = "the header";
};

}  // namespace

std::optional<DType> DTypeOnLoading(int64_t code) {
  if (code == kInt16Code || code == kUint16Code) return DType::kInt32;
  if (code == kUint32Code || code == kUint64Code) return DType::kInt64;
  return DTypeFromCode(code);
}

void SaveArrays(const std::string& path, const ArrayList& list) {
  PLAIT_CHECK(list.names.empty() || list.names.size() == list.arrays.size(), "there are ",
              list.names.size(), " names for ", list.arrays.size(), " arrays");
  // MXNet reads V2 in its default mode, and V3, which alone can hold rank 0, under NumPy shape
  // semantics. A file that mixed them would suit neither.
  const auto is_scalar = [](const NDArray& array) { return array && array.shape().rank() == 0; };
  const bool has_scalar = std::any_of(list.arrays.begin(), list.arrays.end(), is_scalar);
  AtomicFile file(path);
  Put(file, kListMagic);
  Put<uint64_t>(file, 0);
  Put<uint64_t>(file, list.arrays.size());
  for (size_t i = 0; i < list.arrays.size(); ++i) {
    list.arrays[i] ? PutArray(file, list.arrays[i], has_scalar ? kLayoutV3 : kLayoutV2)
                   : PutArray(file, list.sparse.at(i));
  }
  Put<uint64_t>(file, list.names.size());
  for (const std::string& name : list.names) {
    Put<uint64_t>(file, name.size());
    file.Write(name);
  }
  file.Commit();
}

ArrayList LoadArrays(const std::string& path) {
  std::ifstream file = OpenToRead(path);
  return LoadArrays(file, "'" + path + "'");
}

ArrayList LoadArrays(std::istream& stream, const std::string& source) {
  Reader reader(stream);
  try {
    return reader.ReadList();
  } catch (const Error& error) {
    Fail("cannot load ", source, " (", reader.Place(), "): ", error.what());
  }
}

}  // namespace plait
