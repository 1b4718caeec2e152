// Something for a C++ compiler to work on.
#include <map>
#include <regex>
#include <string>

int count_matches(const std::map<std::string, std::string> &texts) {
    int matches = 0;
    for (const auto &[pattern, text] : texts) matches += std::regex_search(text, std::regex(pattern));
    return matches;
}
