// Factors a matrix as L L', tile by tile. The loops are those of the serial algorithm; the engine
// finds what can overlap from the tiles that each step reads and writes.

#include <plait/engine/engine.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <vector>

namespace {

constexpr int kTiles = 8;
constexpr int kSide = 48;

plait::Engine& engine = plait::Engine::Default();

struct Tile {
  plait::Var var = engine.NewVar();
  double at[kSide][kSide] = {};
};

double Dot(const double* x, const double* y, int length) {
  double sum = 0;
  for (int i = 0; i < length; ++i) sum += x[i] * y[i];
  return sum;
}

/// Replaces the lower triangle of `a` with L, where L L' = a.
void Factor(Tile& a) {
  for (int j = 0; j < kSide; ++j) {
    const double pivot = a.at[j][j] - Dot(a.at[j], a.at[j], j);
    if (pivot <= 0) throw std::domain_error("the matrix is not positive definite");
    a.at[j][j] = std::sqrt(pivot);
    for (int i = j + 1; i < kSide; ++i) {
      a.at[i][j] = (a.at[i][j] - Dot(a.at[i], a.at[j], j)) / a.at[j][j];
    }
  }
}

/// Replaces `b` with X, where X l' = b.
void Solve(const Tile& l, Tile& b) {
  for (double* row : b.at) {
    for (int j = 0; j < kSide; ++j) row[j] = (row[j] - Dot(row, l.at[j], j)) / l.at[j][j];
  }
}

/// Subtracts a b' from `c`.
void Update(const Tile& a, const Tile& b, Tile& c) {
  for (int i = 0; i < kSide; ++i) {
    for (int j = 0; j < kSide; ++j) c.at[i][j] -= Dot(a.at[i], b.at[j], kSide);
  }
}

struct Matrix {
  Tile& tile(int i, int j) { return tiles[i * kTiles + j]; }
  double& at(int i, int j) { return tile(i / kSide, j / kSide).at[i % kSide][j % kSide]; }

  std::vector<Tile> tiles = std::vector<Tile>(kTiles * kTiles);
};

void PushCholesky(Matrix& m) {
  for (int k = 0; k < kTiles; ++k) {
    Tile& pivot = m.tile(k, k);
    engine.Push([&] { Factor(pivot); }, {pivot.var}, {pivot.var});
    for (int i = k + 1; i < kTiles; ++i) {
      Tile& a = m.tile(i, k);
      engine.Push([&] { Solve(pivot, a); }, {pivot.var, a.var}, {a.var});
      for (int j = k + 1; j <= i; ++j) {
        Tile &b = m.tile(j, k), &c = m.tile(i, j);
        engine.Push([&] { Update(a, b, c); }, {a.var, b.var, c.var}, {c.var});
      }
    }
  }
}

double Original(int i, int j) { return std::exp(-0.1 * std::abs(i - j)); }

}  // namespace

int main() {
  constexpr int kOrder = kTiles * kSide;
  Matrix m;
  for (int i = 0; i < kOrder; ++i) {
    for (int j = 0; j < kOrder; ++j) m.at(i, j) = Original(i, j);
  }

  PushCholesky(m);
  engine.WaitForAll();

  double error = 0;
  for (int i = 0; i < kOrder; ++i) {
    for (int j = 0; j <= i; ++j) {
      double product = 0;
      for (int k = 0; k <= j; ++k) product += m.at(i, k) * m.at(j, k);
      error += std::abs(product - Original(i, j));
    }
  }
  std::printf("Factored a matrix of order %d; L L' is off by %.1e in all\n", kOrder, error);
  return error < 1e-9 ? EXIT_SUCCESS : EXIT_FAILURE;
}
