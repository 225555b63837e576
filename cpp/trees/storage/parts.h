// How each part of a model is laid out in bytes. The readers check only what they need to read
// safely, and leave the rest to Model::Build.
#pragma once

#include "trees/model/model.h"
#include "trees/storage/bytes.h"

namespace ortboost::trees {

// The roots, splits, sets and leaves, which both formats store in the same way.
void WriteTrees(const Forest& forest, ByteWriter& out);
void ReadTrees(ByteReader& in, Forest& forest);

// The trees, after the fields that format 2 has for a forest.
void Write(const Forest& forest, ByteWriter& out);
void Read(ByteReader& in, Forest& forest);

void Write(const LinearLeaves& linear, ByteWriter& out);
void Read(ByteReader& in, LinearLeaves& linear);

void Write(const Covers& covers, ByteWriter& out);
void Read(ByteReader& in, Covers& covers);

void Write(const LeafNumbers& numbers, ByteWriter& out);
void Read(ByteReader& in, LeafNumbers& numbers);

void Write(const std::vector<InputColumn>& columns, ByteWriter& out);
void Read(ByteReader& in, std::vector<InputColumn>& columns);

void Write(const Counter& counter, ByteWriter& out);
void Read(ByteReader& in, Counter& counter);

void Write(const Head& head, ByteWriter& out);
void Read(ByteReader& in, Head& head);

void Write(const std::map<std::string, std::string>& notes, ByteWriter& out);
void Read(ByteReader& in, std::map<std::string, std::string>& notes);

}  // namespace ortboost::trees
